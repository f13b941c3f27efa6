"""Pairwise masks: the core of Bonawitz et al., Practical Secure Aggregation (2017), without dropout recovery.

Each pair of sites derives one stream of random words. The site whose name sorts first adds it and the other subtracts
it, so that it vanishes from the sum of all contributions and from no smaller one. Site i sends

    y[i] = x[i] + sum(m[i, j] for j > i) - sum(m[j, i] for j < i)

in integers that wrap around, and so sum(y) = sum(x) exactly.
"""

from collections.abc import Iterable

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedwear_common.protocol.fixed_point import WORD, Encoding, Words
from fedwear_common.protocol.keys import PrivateKeys
from fedwear_common.protocol.roster import Member


def mask(
    words: Words, encoding: Encoding, *, site: str, keys: PrivateKeys, peers: Iterable[Member], request: str
) -> None:
    """Mask a site's words in place.

    `request` is the digest of all that was asked: roster, run, exchange, participants, task and model. Sites that
    were told different things derive different masks, and their sum is noise. The caller must never mask two
    different contributions for one request, since their difference would be unmasked.
    """
    blank, stream = bytes(words.nbytes), np.empty(len(words) + 2, WORD)  # the cipher wants a block to spare
    context = f"fedwear mask 1 {request}".encode()
    for peer in peers:
        key = HKDF(SHA256(), 32, salt=None, info=context).derive(keys.secret_with(peer.keys))
        # A key makes one stream only, so its counter may start at zero.
        Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor().update_into(blank, stream.view(np.uint8).data)
        apply = encoding.add if site < peer.name else encoding.subtract
        apply(words, stream[: len(words)])
