"""python-dotenv's parser, which alone tells each entry's line and whether it was quoted."""

from dotenv.parser import parse_stream

__all__ = ["parse_stream"]
