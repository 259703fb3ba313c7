"""What one request may hold. docs/serve.md states the same limits.

Decoding images takes at most 1.1 GiB, because the whole process decodes only 64 million pixels at a
time. The queue takes about three times the bytes that it holds. Each call to the upstream takes two
copies of its images in base64. With the defaults, that adds up to about 3 GiB.
"""

from jevify.core.files import MIB

MAX_BODY_BYTES = 32 * MIB
# Parsed, an empty list takes twenty times its bytes, so the body's size alone is no bound.
MAX_VALUES = 1_000_000
MAX_TEXT_CHARACTERS = 4_000_000
MAX_QUESTIONS = 512
MAX_PLACEHOLDER_CHARACTERS = 256
# An image that is converted can grow a thousandfold.
MAX_CONVERTED_BYTES = 64 * MIB
UPLOAD_SECONDS = 60

# All the bodies in the queue together, with their converted images.
MAX_HELD_BYTES = 256 * MIB
