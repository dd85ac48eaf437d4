"""Files at web addresses."""

from collections.abc import Iterator

from deeplab.errors import DataError, error_context

_MOST_BYTES_IN_MEMORY = 256 * 2**20


def is_url(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def stream(url: str) -> Iterator[tuple[bytes, int]]:
    """Each piece of the answer, with its whole length if known. Errors do not name `url`."""
    import requests  # Slow to import, and seldom needed.

    try:
        with requests.get(url, stream=True, timeout=60) as response:
            if not response.ok:
                answer = f"{response.status_code} {response.reason}"
                raise DataError(f"the server answered {answer}. Check the address.")
            length = int(response.headers.get("Content-Length", 0))
            yield from ((piece, length) for piece in response.iter_content(2**20))
    except requests.exceptions.ChunkedEncodingError:
        raise DataError("the connection was cut before the end. Try again.") from None
    except requests.RequestException as error:  # Its text holds the address.
        raise DataError(f"it could not be fetched ({type(error).__name__}). Try again.") from None


def read_url(url: str) -> bytes:
    content = bytearray()
    with error_context(url):
        for piece, _ in stream(url):
            content += piece
            if len(content) > _MOST_BYTES_IN_MEMORY:
                raise DataError("it is larger than 256 MiB. Download it first.")
    return bytes(content)
