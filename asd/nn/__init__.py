"""Plain torch: front ends, backbones and the networks that join them."""

from asd.nn.array_views import ArrayViews
from asd.nn.backbones.autoencoders import Autoencoder, ConvAutoencoder, DenseAutoencoder
from asd.nn.backbones.base import Backbone
from asd.nn.backbones.conformer import ResNetConformer
from asd.nn.backbones.fcnn import FCNN
from asd.nn.backbones.mlp import MLP
from asd.nn.backbones.multiresolution import MultiResolution
from asd.nn.backbones.pretrained import EncoderBackbone
from asd.nn.backbones.tdnn import TDNN
from asd.nn.backbones.timm_models import Timm
from asd.nn.encoders import Encoder
from asd.nn.extractor import Extractor, Outputs
from asd.nn.frontends import FrontEnd, LogMel, LogSTFT, Precomputed, STgram, Waveform
from asd.nn.network import Network
from asd.nn.robust_views import RobustViews
from asd.nn.views import Views

__all__ = [
    "FCNN",
    "MLP",
    "TDNN",
    "ArrayViews",
    "Autoencoder",
    "Backbone",
    "ConvAutoencoder",
    "DenseAutoencoder",
    "Encoder",
    "EncoderBackbone",
    "Extractor",
    "FrontEnd",
    "LogMel",
    "LogSTFT",
    "MultiResolution",
    "Network",
    "Outputs",
    "Precomputed",
    "ResNetConformer",
    "RobustViews",
    "STgram",
    "Timm",
    "Views",
    "Waveform",
]
