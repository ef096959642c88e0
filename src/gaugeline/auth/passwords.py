"""Hashes passwords with Argon2id, with the library's settings: 64 MB and three passes."""

import secrets
from functools import cache
from unicodedata import normalize

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from gaugeline.core.errors import InputError

MIN_LENGTH, MAX_LENGTH = 12, 1024  # characters


def hash_password(password: str) -> str:
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH or not password.strip():
        message = "a password must have {shortest} to {limit:,} characters"
        hint = "A few words will do."
        raise InputError(message, code="password_length", shortest=MIN_LENGTH, limit=MAX_LENGTH, hint=hint)
    return PasswordHasher().hash(_normalized(password))


def verify_password(password: str, password_hash: str | None) -> bool:
    """Check a password. It takes as long without a hash, so timing does not reveal whether an account exists."""
    decoy = _decoy()
    try:
        return PasswordHasher().verify(password_hash or decoy, _normalized(password))
    except VerificationError:
        return False


def _normalized(password: str) -> bytes:
    """Normalize a password, since an input method may type full-width letters and digits."""
    return normalize("NFKC", password).encode(errors="surrogatepass")


@cache
def _decoy() -> str:
    return hash_password(secrets.token_hex())
