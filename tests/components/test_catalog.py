import pytest
import torch
import transformers

from bertlab.engine import hub
from components.catalog import MODELS
from tests.checkpoints import BASE, CHINESE, DISTILBERT, NER, ROBERTA, SQUAD, SST2, TINY


@pytest.mark.download
@pytest.mark.parametrize("name", MODELS)
def test_catalog_sizes_are_those_of_the_real_config(name):
    config, architecture = transformers.AutoConfig.from_pretrained(name), MODELS[name].architecture
    with torch.device("meta"):
        model = transformers.AutoModel.from_config(
            config, **{"add_pooling_layer": False} if name in (ROBERTA, NER) else {}
        )
    assert architecture.backbone == model.num_parameters()
    assert (architecture.layers, architecture.heads) == (config.num_hidden_layers, config.num_attention_heads)


@pytest.mark.download
@pytest.mark.parametrize("name", [BASE, CHINESE, TINY, DISTILBERT, ROBERTA, SST2, NER, SQUAD])
def test_download_sizes_are_those_of_the_files(name):
    files = [
        file
        for file in hub.resolve_checkpoint(name).iterdir()
        if file.suffix in (".safetensors", ".json", ".txt")
    ]
    assert MODELS[name].download_megabytes == pytest.approx(
        sum(file.stat().st_size for file in files) / 1e6, abs=1.5
    )
