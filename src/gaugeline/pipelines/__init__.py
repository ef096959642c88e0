"""Steps that combine the layers below."""
