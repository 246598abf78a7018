"""Streaming AES-GCM encryption of stored files. The ciphertext has the same size as the plaintext."""

import secrets
from collections.abc import AsyncIterator
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from pydantic import BaseModel

from app.storage.base import report_store_failure
from app.utils.units import MIB

KEY_BYTES = 32
NONCE = bytes(12)  # A constant nonce is safe, because each key encrypts exactly one file.


class FileEncryption(BaseModel):
    """The key and the authentication tag of one file, in hexadecimal. Both are stored in an encrypted entry."""

    key: str
    tag: str


def encrypt_file(path: Path) -> FileEncryption:
    """Encrypt the file at `path` in place, with a new random key."""
    key = secrets.token_bytes(KEY_BYTES)
    encryptor = Cipher(algorithms.AES(key), modes.GCM(NONCE)).encryptor()
    with path.open("r+b") as file:
        while chunk := file.read(MIB):
            file.seek(file.tell() - len(chunk))
            file.write(encryptor.update(chunk))
    encryptor.finalize()
    return FileEncryption(key=key.hex(), tag=encryptor.tag.hex())


async def decrypt_chunks(chunks: AsyncIterator[bytes], encryption: FileEncryption) -> AsyncIterator[bytes]:
    """Yield the plaintext of `chunks`. The last chunk is yielded only after the whole file has been authenticated."""
    mode = modes.GCM(NONCE, bytes.fromhex(encryption.tag))
    decryptor = Cipher(algorithms.AES(bytes.fromhex(encryption.key)), mode).decryptor()
    plaintext = b""
    async for chunk in chunks:
        if plaintext:
            yield plaintext
        plaintext = decryptor.update(chunk)
    try:
        decryptor.finalize()
    except InvalidTag as error:
        raise report_store_failure(error) from None
    yield plaintext
