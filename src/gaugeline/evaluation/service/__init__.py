"""The service functions of `evaluation`. Each authorizes the caller and then acts."""
