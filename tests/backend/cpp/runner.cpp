// The operations as a program, so that the tests can reach a build that this Python cannot load: one for another
// CPU, or one with sanitisers. tests/twins.py is the other end. Each tensor gets a block of just its size.
#include <dlfcn.h>

#include <iostream>

#include "operations.cpp"

using Bytes = std::vector<char>;

bool receive(Bytes& bytes) {
    int64_t size;
    if (!std::cin.read(reinterpret_cast<char*>(&size), sizeof size)) return false;
    bytes = Bytes(size);
    return bool(std::cin.read(bytes.data(), size));
}

void send(const char* data, int64_t size) {
    std::cout.write(reinterpret_cast<char*>(&size), sizeof size).write(data, size);
}

int main() {
    for (Bytes name, packed, numbers; receive(name) && receive(packed) && receive(numbers); std::cout.flush()) {
        int64_t* const words = reinterpret_cast<int64_t*>(packed.data());
        std::vector<Bytes> tensors(words[1]);
        int64_t* word = words + 3;
        for (Bytes& tensor : tensors) receive(tensor), word[0] = intptr_t(tensor.data()), word += 3 + word[2];
        using Operation = const char*(const int64_t*, const double*);
        const auto operation = reinterpret_cast<Operation*>(dlsym(RTLD_DEFAULT, name.data()));
        const char* problem = operation ? operation(words, reinterpret_cast<double*>(numbers.data())) : "not built";
        send(problem, problem ? std::strlen(problem) : 0);
        for (const Bytes& tensor : tensors) send(tensor.data(), tensor.size());
    }
}
