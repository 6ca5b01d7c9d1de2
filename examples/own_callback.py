"""Your own code during training. From this folder: pixelrl train --callback own_callback:GoodEnough"""

import pixelrl


class GoodEnough(pixelrl.Callback):
    """Logs the size of the encoder's weights, and ends the run once it scores 800."""

    def on_evaluation(self, run, score):
        squares = sum(weights.detach().square().sum() for weights in run.agent.encoder.parameters())
        run.log_scalar("mine/encoder_norm", squares**0.5)
        return score >= 800
