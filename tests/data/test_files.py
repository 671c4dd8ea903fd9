"""Places that cannot be written to. The system's refusals are mocked, since root meets none."""

import errno
import os
from pathlib import Path

import pytest

from calibqr.errors import CalibqrError
from calibqr.files import replacing


def refusing(code):
    def refuse(path, *_):
        raise OSError(code, os.strerror(code), str(path))

    return refuse


@pytest.mark.parametrize("code", [errno.EACCES, errno.EROFS, errno.ENOSPC])
def test_a_refusal_names_the_callers_own_path(code, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refusing(code))
        patch.setattr(Path, "unlink", refusing(code))
        with (
            pytest.raises(OSError, match="rents") as caught,
            replacing(tmp_path / "rents.html"),
        ):
            pass
    assert "partial" not in str(caught.value)
    assert isinstance(caught.value, CalibqrError) == (code != errno.ENOSPC)
