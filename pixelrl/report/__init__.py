"""Reading runs back, and making tables, figures and a page of them."""
