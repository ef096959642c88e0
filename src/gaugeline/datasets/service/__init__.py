"""The service functions of `datasets`. Each authorizes the caller, and then acts."""
