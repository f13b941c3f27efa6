import pytest

from fedwear_common.data.folder.loading import load_site
from fedwear_common.errors import UserError


@pytest.fixture
def site_of(tmp_path):
    """Writes a site folder from texts (or bytes), and loads it."""

    def load(cuts=None, toml="", **others):
        files = {"site.toml": toml, "cuts.csv": cuts} | {f"{name}.csv": text for name, text in others.items()}
        for name, content in files.items():
            if content is not None:
                (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_site(tmp_path)

    return load


@pytest.fixture
def refusal(site_of):
    """The same, for a folder with mistakes: gives the message."""

    def load(*arguments, **options):
        with pytest.raises(UserError) as caught:
            site_of(*arguments, **options)
        return str(caught.value)

    return load
