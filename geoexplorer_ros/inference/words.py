"""Text as a text tower takes it: windows of token ids."""

from pathlib import Path

import numpy as np

from geoexplorer_ros.errors import InputError


class Words:
    def __init__(self, tokenizer: Path, window: int) -> None:
        from tokenizers import Tokenizer  # only text goals need it

        self._tokenizer, self.window = Tokenizer.from_file(str(tokenizer)), window
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # as the plain text that the user meant
        *self._opening, self._end = self._tokenizer.encode("").ids

    def windows(self, text: str) -> np.ndarray:
        """[n, window]: all of `text`, in parts of equal length, each padded with the end token."""
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        unknown = self._tokenizer.token_to_id("<unk>")
        if not any(map(str.isalnum, self._tokenizer.decode([i for i in ids if i != unknown]))):
            raise InputError(
                f"the text encoder knows no word of {text[:40]!r}; describe the place in English"
            )
        room = self.window - len(self._opening) - 1
        parts = np.array_split(ids, -(-len(ids) // room))
        windows = np.full((len(parts), self.window), self._end, np.int64)
        for window, part in zip(windows, parts, strict=True):
            window[: len(self._opening) + len(part)] = [*self._opening, *part]
        return windows
