"""Downloading and caching weights, and loading models from a folder's `hubconf.py`."""

from urllib.parse import urlparse as urlparse  # libraries import it from here

from jtensor._core.api.exports import publish as _publish
from jtensor.hub._download import HASH_REGEX as HASH_REGEX
from jtensor.hub._download import download_url_to_file, load_state_dict_from_url
from jtensor.hub._folder import _get_torch_home as _get_torch_home
from jtensor.hub._folder import get_dir, set_dir
from jtensor.hub._hubconf import help, list, load

__all__ = ["download_url_to_file", "get_dir", "help", "list", "load", "load_state_dict_from_url", "set_dir"]

_publish(globals())
