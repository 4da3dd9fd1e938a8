"""The built-in protocols, in `local`, `central` and `two_party`. They use the public API only."""
