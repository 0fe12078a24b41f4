"""Networks that turn a backbone's levels into exactly the levels that a model asks for."""
