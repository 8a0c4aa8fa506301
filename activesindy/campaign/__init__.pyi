from . import stopping as stopping
from .campaign import Campaign as Campaign
