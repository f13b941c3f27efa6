import pytest

from fedwear_common.web.page import readable_size


@pytest.mark.parametrize(
    ("size_bytes", "text"), [(0, "0 B"), (999, "999 B"), (12_345, "12.3 kB"), (999_999, "1 MB"), (2.5e12, "2.5 TB")]
)
def test_sizes_have_three_digits_and_a_unit(size_bytes, text):
    assert readable_size(size_bytes) == text
