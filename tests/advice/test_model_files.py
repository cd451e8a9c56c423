"""An error that a model's own files cause names the file, the field or the tensor at fault."""

import pytest

from tests.advice.failures import log_of
from tests.logs import ENGINE, record
from vllm_triage import analyze_text

LOADING = "vllm/model_executor/models/acme.py:load_weights"
BUILDING = "vllm/model_executor/layers/rotary_embedding/base.py:_compute_cos_sin_cache"
NO_PLACE = "ValueError: There is no module or parameter named '{}' in AcmeForCausalLM"
UNSET = "ValueError: Following weights were not initialized from checkpoint: {{{}}}"
NO_RANGE = (
    "TypeError: arange() received an invalid combination of arguments - got (NoneType, "
    "dtype=torch.dtype), but expected one of: * (Number end, *, torch.dtype dtype = None)"
)


def advice(frame, error, statement="call()", quantization="None"):
    config = f"with config: model='acme/m', dtype=torch.float16, quantization={quantization}"
    before = record(ENGINE, f"Initializing a V1 LLM engine (v0.24.0) {config}")
    log = log_of(frame, error=error, before=before, serving=False).replace("call()", statement)
    return [fix.text for fix in analyze_text(log).runs[-1].fixes]


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (NO_PLACE.format("module"), "A wrapper of the training"),
        (NO_PLACE.format("_orig_mod"), "A wrapper of the training"),
        ("KeyError: 'layers.0._checkpoint_wrapped_module.norm.weight'", "A wrapper of the"),
        (NO_PLACE.format("state"), "optimizer's state"),
        ("KeyError: 'embed_tokens.biases'", "MLX"),
        ("KeyError: 'layers.0.mlp.down_proj.qweight'", "Copy `quantization_config`"),
        (NO_PLACE.format("layers.0.mlp.down_proj.weight_scale_inv"), "Copy `quantization_config`"),
        ("KeyError: 'weight_map'", "model.safetensors.index.json"),
        (UNSET.format("'lm_head.weight'"), "tie_word_embeddings"),
        (UNSET.format("'lm_head.weight', 'model.norm.weight'"), "Get a complete checkpoint"),
        (UNSET.format("'score.weight'"), "not trained to classify"),
        ("ValueError: Unknown quantization method: . Must be one of ['awq']", "`quant_method`"),
    ],
)
def test_the_name_in_the_message_decides_the_first_fix(error, words):
    assert words in advice(LOADING, error)[0]


def test_a_checkpoint_whose_method_was_found_is_not_said_to_lack_one():
    texts = advice(LOADING, "KeyError: 'layers.0.mlp.down_proj.qweight'", quantization="awq")
    assert texts
    assert not any("found no method" in text for text in texts)


@pytest.mark.parametrize(
    ("statement", "error", "field"),
    [
        ("t = torch.arange(self.max_position_embeddings)", NO_RANGE, "max_position_embeddings"),
        ("n = num_hidden_layers // pp", "TypeError: unsupported operand type(s) for //: 'str' and 'int'", "num_hidden_layers"),
        ("self.head_dim = a // b", "TypeError: unsupported operand type(s) for //: 'NoneType' and 'int'", None),
        ("n = hidden_size // head_dim", "TypeError: unsupported operand type(s) for //: 'int' and 'NoneType'", None),
    ],
)  # fmt: skip
def test_a_field_that_is_no_number_is_named_only_if_the_statement_singles_it_out(
    statement, error, field
):
    first = advice(BUILDING, error, statement)[0]
    assert (first.partition("It computes with `")[2].partition("`")[0] or None) == field


def test_a_configuration_without_architectures_is_not_a_bug_of_vllm():
    frame = "vllm/model_executor/models/registry.py:_normalize_archs"
    error = "TypeError: 'NoneType' object is not iterable"
    assert "no `architectures`" in advice(frame, error, "for model in architectures:")[0]


def test_the_reader_tells_which_file_holds_no_json():
    frame = "vllm/model_executor/model_loader/weight_utils.py:filter_duplicate_safetensors_files"
    error = "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)"
    assert advice(frame, error)[0].startswith("Take `model.safetensors.index.json`")
