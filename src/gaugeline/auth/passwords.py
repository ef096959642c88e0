"""Passwords are kept as Argon2id hashes, with the library's settings: 64 MB and three passes."""

import secrets
from functools import cache
from unicodedata import normalize

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from gaugeline.core.errors import InputError

SHORTEST, LONGEST = 12, 1024  # characters


def hash_password(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST or not password.strip():
        raise InputError(f"a password must have {SHORTEST} to {LONGEST:,} characters", hint="A few words will do.")
    return PasswordHasher().hash(_plain(password))


def verify_password(password: str, password_hash: str | None) -> bool:
    """It takes as long without a hash, so the time does not tell whether an account exists."""
    decoy = _decoy()
    try:
        return PasswordHasher().verify(password_hash or decoy, _plain(password))
    except VerificationError:
        return False


def _plain(password: str) -> bytes:
    """An input method may type full-width letters and digits."""
    return normalize("NFKC", password).encode(errors="surrogatepass")


@cache
def _decoy() -> str:
    return hash_password(secrets.token_hex())
