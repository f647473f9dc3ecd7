"""The built-in methods. They come in through the same hooks as anyone else's."""
