"""Fine-tuning transformers seq2seq models, and their known failure modes."""

import dataclasses
import json
import re
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import BANTU, find_last_checkpoint, list_differences, read_outcome, run_fedmt

import fedmt
from fedmt import FedmtError
from fedmt.config.loader import load_config
from fedmt.config.models import PretrainedSettings
from fedmt.config.schema import Hardware
from fedmt.core.language_pair import LanguagePair
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.models.flat_parameters import FlatParameters, get_trainable_parameters
from fedmt.models.pretrained.hub import load_tokenizer
from fedmt.models.pretrained.vocabulary_extension import VocabularyExtension, add_characters, add_languages
from fedmt.models.spec import ModelSpec
from fedmt.strategies.server_step import ServerStep
from fedmt.strategies.stage import Strategy, load_strategy, plan_stages
from fedmt.tokenization.batch_sampler import Batch

SOURCES, REFERENCES = map(list, zip(*generate_demo_pairs("target")[:6], strict=True))
INTO_ENGLISH = load_config(BANTU)


def build_model(
    directory, corpus_languages=("run", "lug"), config=INTO_ENGLISH, characters="", seed=0, **settings
):
    settings = PretrainedSettings(name=str(directory), **settings)
    backend, pairs = load_tokenizer(settings), list(map(config.get_language_pair, corpus_languages))
    extension = add_characters(
        add_languages(VocabularyExtension(), backend, settings, pairs, pairs[0], "eng"),
        backend,
        characters,
    )
    spec = ModelSpec(
        settings=settings,
        vocabulary=extension.model_dump_json(),
        shared_language="eng",
        hardware=Hardware(device="cpu"),
    )
    tokenizer = spec.create_tokenizer()
    return tokenizer, spec.create_model(tokenizer, seed)


def build_batch(tokenizer, language):
    return Batch(
        tokenizer.get_template(LanguagePair(language, "eng")),
        list(tokenizer.encode(SOURCES)),
        list(tokenizer.encode(REFERENCES, is_output=True)),
    )


@pytest.mark.parametrize(
    ("kind", "codes", "prompt"),
    [
        ("nllb", ("lug_Latn", "eng_Latn"), ""),
        ("m2m100", ("lg", "en"), ""),
        ("mbart50", ("fi_FI", "en_XX"), ""),
        ("marian", None, ""),
        ("t5", None, "translate Ganda to English: "),
    ],
)
def test_loss_and_gradient_match_the_upstream_model_and_tokenizer(kind, codes, prompt, model_directories):
    tokenizer, model = build_model(
        model_directories[kind], ["lug"], languages={"lug": "fi_FI"} if kind == "mbart50" else {}
    )
    upstream_tokenizer = transformers.AutoTokenizer.from_pretrained(model_directories[kind])
    if codes:
        upstream_tokenizer.src_lang, upstream_tokenizer.tgt_lang = codes
    upstream_model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        model_directories[kind], dtype=torch.float32
    )
    model_inputs = upstream_tokenizer(
        [prompt + source for source in SOURCES], text_target=REFERENCES, padding=True, return_tensors="pt"
    )
    labels = model_inputs["labels"] = model_inputs.labels.masked_fill(
        model_inputs.labels == upstream_tokenizer.pad_token_id, -100
    )
    logits = upstream_model(**model_inputs).logits
    forced_count = int(bool(codes))
    expected = torch.nn.functional.cross_entropy(
        logits[:, forced_count:].flatten(0, 1), labels[:, forced_count:].flatten()
    )
    expected.backward()

    flat = FlatParameters(model)
    loss, token_count = model.compute_loss(build_batch(tokenizer, "lug"))

    assert token_count == (labels[:, forced_count:] >= 0).sum()
    torch.testing.assert_close(loss, expected)
    gradients = {
        f"network.{name}": parameter.grad
        for name, parameter in upstream_model.named_parameters()
        if parameter.grad is not None
    }
    actual_gradients = flat.split_by_name(flat.compute_gradient(loss))
    # A fixed position table must not be trained: saving would discard its trained values.
    torch.testing.assert_close(
        actual_gradients,
        {
            name: gradient
            for name, gradient in gradients.items()
            if kind == "mbart50" or "embed_positions" not in name
        },
    )
    assert len(flat) <= upstream_model.num_parameters()  # the tied embedding is transferred once


def test_any_spelling_of_a_language_finds_the_models_code(model_directories):
    tokenizer, _ = build_model(model_directories["nllb"], ["rn", "Kinyarwanda", "lug_latn", "swh"])
    assert list(tokenizer.extension.codes.values()) == [
        "kin_Latn",
        "eng_Latn",
        "lug_Latn",
        "run_Latn",
        "swh_Latn",
    ]
    assert not tokenizer.extension.added
    with pytest.raises(
        FedmtError, match=r"ace_Arab or ace_Latn: select one, for example model\.languages\.ace="
    ):
        build_model(model_directories["nllb"], ["ace"])
    with pytest.raises(FedmtError, match="no language 'run_latin': did you mean 'run_Latn'"):
        build_model(model_directories["nllb"], languages={"run": "run_latin"})


@pytest.mark.parametrize(
    ("kind", "related", "token"), [("m2m100", "swh", "__sw__"), ("nllb", "fin", "fin_Latn")]
)
def test_missing_language_is_initialized_from_a_related_one_for_any_seed(
    kind, related, token, model_directories, tmp_path
):
    original_rows = (
        transformers.AutoModelForSeq2SeqLM.from_pretrained(model_directories[kind])
        .get_input_embeddings()
        .weight.float()
    )
    languages = ["sme", "sma", "smn", "lug"]
    (tokenizer, model), (_, other_model) = (
        build_model(model_directories[kind], languages, seed=seed, related={"sme": related})
        for seed in (0, 1)
    )
    rows = model.network.get_input_embeddings().weight
    sme_id, sma_id = (
        tokenizer.get_template(LanguagePair("sme", "eng")).input_prefix[0],
        tokenizer.get_template(LanguagePair("sma", "eng")).input_prefix[0],
    )

    assert torch.equal(rows[sme_id], original_rows[tokenizer.get_token_id(token)])
    assert torch.equal(
        rows[sma_id], original_rows[tokenizer.get_template(LanguagePair("lug", "eng")).input_prefix[0]]
    )  # by default, from the helpers
    assert torch.equal(rows, other_model.network.get_input_embeddings().weight)
    assert len(rows) >= len(original_rows) and torch.equal(rows[:sma_id], original_rows[:sma_id])
    tokenizer.backend.save_pretrained(tmp_path)
    saved_tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert saved_tokenizer.convert_tokens_to_ids(["__sme__", token]) == [
        sme_id,
        tokenizer.get_token_id(token),
    ]
    assert {"__sme__", token} <= set(saved_tokenizer.all_special_tokens)


@pytest.mark.parametrize("kind", ["nllb", "mbart", "mbart50", "t5"])
def test_added_characters_do_not_split_words_and_are_saved(kind, model_directories, tmp_path):
    text = "The goŋat geč."
    base_tokenizer, _ = build_model(model_directories[kind], ["sme"])
    tokenizer, model = build_model(model_directories[kind], ["sme"], characters="ŋč")
    ids = tokenizer.encode([text])[0].tolist()
    assert base_tokenizer.find_unknown_characters(["ŋ", "a"]) == [
        "ŋ"
    ] and not tokenizer.find_unknown_characters(["ŋ"])
    assert tokenizer.decode([ids]) == [text]
    assert tokenizer.get_template(LanguagePair("sme", "eng")) == base_tokenizer.get_template(
        LanguagePair("sme", "eng")
    )
    assert max(ids) < model.network.get_input_embeddings().num_embeddings
    tokenizer.backend.save_pretrained(tmp_path)
    saved_tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert saved_tokenizer(text, add_special_tokens=False).input_ids == ids
    assert saved_tokenizer.get_vocab() == tokenizer.backend.get_vocab()


@pytest.mark.parametrize(
    ("kind", "expected_message", "expected_unknown_count"),
    [("nllb", "are added to it: ŋ", 1), ("m2m100", "stay unknown to it: ŋ", 9)],
)
def test_unknown_characters_are_added_or_reported(
    kind, expected_message, expected_unknown_count, fine_tune, tmp_path, caplog
):
    pairs = [
        (f"ŋ{source}" if index < 8 else f"ж{source}" if index == 8 else source, english)
        for index, (source, english) in enumerate(generate_demo_pairs("cousin")[:40])
    ]
    (tmp_path / "lug.tsv").write_text("".join(f"{source}\t{english}\n" for source, english in pairs))
    run = fine_tune(kind, f"clients.lug={tmp_path}/lug.tsv", "budget.batches=6")
    assert expected_message in caplog.text and "ж" not in caplog.text  # too rare for its client to report
    assert run.read_metadata().clients["lug"].unknown_tokens == expected_unknown_count
    warnings = []
    translator = dataclasses.replace(fedmt.load_translator(run), log_warning=warnings.append)
    translator.translate([SOURCES[0], "Gunabo ж."])
    assert "line 2: some characters are not in the model's vocabulary" in warnings


@pytest.mark.parametrize("kind", ["nllb", "m2m100", "mbart50", "marian", "t5"])
def test_literals_are_placed_by_every_kind_of_model(kind, fine_tune):
    literals = ["2.5", "{name}", "Niyonzima"]
    translator = fedmt.load_translator(fine_tune(kind, "budget.batches=4", "strategy.name=pooled"))
    (result,) = translator.translate_texts([f"Gunabo {' na '.join(literals)} sinare."])
    assert [result.text.count(literal) for literal in literals] == [1, 1, 1]
    assert not any("appended" in problem.value for problem in result.problems)


def test_no_layer_is_dropped_and_checkpointing_changes_no_gradient(model_directories):
    gradients = []
    for checkpointing in (False, True):
        tokenizer, model = build_model(model_directories["nllb"], checkpointing=checkpointing)
        flat, batch = FlatParameters(model), build_batch(tokenizer, "run")
        gradients.append(
            torch.stack(
                [
                    flat.compute_gradient(model.compute_loss(batch, dropout_seed)[0])
                    for dropout_seed in range(40)
                ]
            )
        )
    assert all(
        flat.split_by_name(gradient)["network.model.encoder.layers.0.fc1.weight"].any()
        for gradient in gradients[0]
    )
    assert not torch.equal(gradients[0][0], gradients[0][1])
    torch.testing.assert_close(*gradients)


def test_lora_sends_only_its_adapters_and_the_new_tokens_rows(fine_tune):
    run = fine_tune("m2m100", "model.lora.rank=2", "budget.batches=30")
    weights, result = load_file(run.model_file), run.result
    assert all("lora_" in name or "new_rows" in name for name in weights)
    assert run.read_metadata().parameters == sum(map(torch.numel, weights.values())) < 4000
    assert result.bytes <= result.batches * 2 * 4 * run.read_metadata().parameters
    final_parameters = FlatParameters(fedmt.load_translator(run).generator.model).split_by_name(
        load_file(find_last_checkpoint(run.path))["parameters"]
    )
    (rows,) = [value for name, value in final_parameters.items() if "new_rows" in name]
    assert len(rows) == 2 and not torch.equal(rows[0], rows[1])  # run and kin had the same initial value


@pytest.mark.parametrize("kind", ["nllb", "m2m100", "mbart50", "marian", "t5"])
def test_merging_the_adapters_and_new_rows_changes_no_loss(kind, model_directories):
    tokenizer, model = build_model(
        model_directories[kind], ["sme"], load_config(BANTU, ["from=eng"]), characters="ŋ", lora={"rank": 2}
    )
    flat = FlatParameters(model)
    batch = Batch(
        tokenizer.get_template(LanguagePair("eng", "sme")),
        list(tokenizer.encode(["The goŋat."])),
        list(tokenizer.encode(["Guŋa."], is_output=True)),
    )
    baseline_loss = model.compute_loss(batch)[0]
    flat.load_values(0.2 * torch.randn(len(flat), generator=torch.Generator().manual_seed(0)))
    adapted_loss = model.compute_loss(batch)[0]
    model.network = model.merge_adapters()
    assert abs(adapted_loss - baseline_loss) > 0.01
    torch.testing.assert_close(model.compute_loss(batch)[0], adapted_loss)


def test_parent_weights_may_lack_only_the_added_embeddings(model_directories):
    _, model = build_model(model_directories["m2m100"], lora={"rank": 2})
    weights = {name: torch.ones_like(value) for name, value in get_trainable_parameters(model).items()}
    del weights["new_rows.change"]
    parameter_count = sum(map(torch.numel, weights.values()))

    with pytest.raises(ValueError, match=r"missing tensor new_rows\.change"):
        model.load_weights(weights)
    model.load_weights(weights, parameter_count)

    assert not model.new_rows.change.any()
    assert all(torch.equal(model.get_parameter(name), value) for name, value in weights.items())
    name, _ = weights.popitem()
    with pytest.raises(ValueError, match=f"missing tensor {name}"):
        model.load_weights(weights, parameter_count)


def test_lora_deltas_average_without_a_cross_term(model_directories, tmp_path, monkeypatch):
    rounds, apply_step = [], ServerStep.apply_step

    def record_step(server_step, weights):
        rounds.append((server_step.parameters.clone(), list(server_step.updates), weights))
        apply_step(server_step, weights)

    monkeypatch.setattr(ServerStep, "apply_step", record_step)
    settings = {
        "model": {"name": str(model_directories["nllb"]), "lora": {"rank": 2}, "lr_scale": 20},
        "strategy": {"name": "fedavg", "rounds": 3},
    }
    flat = FlatParameters(
        fedmt.load_translator(fedmt.train(BANTU | settings, out=tmp_path / "run")).generator.model
    )

    def compute_lora_product(parameters):
        named_values = flat.split_by_name(parameters)
        lora_a, lora_b = (
            next(value for name, value in named_values.items() if f"fc1.lora_{factor}" in name)
            for factor in "AB"
        )
        return lora_b @ lora_a

    assert len(rounds) == 3
    for start, updates, weights in rounds:
        mean_of_products = sum(
            weight * compute_lora_product(start - update)
            for weight, update in zip(weights, updates, strict=True)
        )
        aggregated = start - sum(weight * update for weight, update in zip(weights, updates, strict=True))
        torch.testing.assert_close(compute_lora_product(aggregated), mean_of_products, atol=1e-7, rtol=1e-5)
        assert not torch.allclose(compute_lora_product(aggregated), compute_lora_product(start), atol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("meritopt", "fedmeta") else pytest.param(name, marks=pytest.mark.slow)
        for name in sorted(Strategy.built_in.keys() - {"stages"})
    ],
)
def test_every_strategy_trains_a_half_precision_checkpoint(name, fine_tune):
    initial_metrics, *_, final_metrics = fine_tune(
        "m2m100", f"strategy.name={name}", "budget.batches=240", "validation.times=1"
    ).metrics()
    assert final_metrics.valid_loss < initial_metrics.valid_loss - 0.1


def test_mixed_precision_keeps_full_precision_master_weights(fine_tune):
    run = fine_tune("nllb", "hardware.precision=bfloat16", "strategy.rule.accumulate=2", "budget.batches=200")
    weights = load_file(run.model_file)["network.model.shared.weight"]
    assert weights.dtype == torch.float32 and not torch.equal(weights, weights.bfloat16().float())
    assert run.result.bytes % (4 * run.read_metadata().parameters) == 0 and run.config.transfer == "bfloat16"
    assert run.result.valid_loss < run.result.start_valid_loss


def test_run_never_returns_a_model_worse_than_its_initial_one(fine_tune):
    parent_run = fine_tune("nllb", "budget.batches=150", name="parent")
    child_run = fine_tune(
        parent_run.path, "budget.batches=12", "strategy.optimizer.lr=0.3", "strategy.optimizer.warmup=0"
    )
    assert [row.valid_chrf < parent_run.result.valid_chrf for row in child_run.metrics()] == [
        False,
        True,
        True,
    ]
    assert child_run.model_file.read_bytes() == parent_run.model_file.read_bytes()
    assert child_run.result.test == child_run.result.start_test == parent_run.result.test


def test_server_and_clients_in_one_process_share_one_model(fine_tune, monkeypatch):
    model_creations, create_model = [], ModelSpec.create_model
    monkeypatch.setattr(
        ModelSpec,
        "create_model",
        lambda *args, **kwargs: model_creations.append(1) or create_model(*args, **kwargs),
    )
    fine_tune("nllb", "hardware.workers=3", "budget.batches=20")
    assert len(model_creations) == 3  # to score the baseline, to train, and to score the result


@pytest.mark.slow
def test_ray_and_a_resumed_run_give_the_same_model(fine_tune, tmp_path):
    uninterrupted_run = fine_tune("m2m100", "model.lora.rank=2")
    arguments = ["train", uninterrupted_run.config_file, "--out", tmp_path / "ray", "runtime=ray"]
    faults = [{"client": "run", "kind": "stale", "from_round": 8}]
    assert [
        run_fedmt(*arguments, faults=faults).returncode,
        run_fedmt(*arguments, "--resume").returncode,
    ] == [1, 0]
    assert not list_differences(read_outcome(uninterrupted_run.path), read_outcome(tmp_path / "ray"))


def test_defaults_are_adapted_to_a_pretrained_model():
    def get_learning_rate_and_batch_tokens(*overrides):
        config = load_config("kirundi", overrides)
        return plan_stages(load_strategy(config), config)[0].optimizer.lr, config.batch.tokens

    name = "model.name=facebook/nllb-200-distilled-600M"
    assert get_learning_rate_and_batch_tokens() == (0.012, 500)
    assert get_learning_rate_and_batch_tokens(name) == (pytest.approx(1.5e-4), 1000)
    assert get_learning_rate_and_batch_tokens(name, "model.lora.rank=8") == (pytest.approx(9e-4), 1000)
    assert get_learning_rate_and_batch_tokens(name, "strategy.optimizer.lr=1e-5", "batch.tokens=64") == (
        1e-5,
        64,
    )


def test_non_commercial_license_is_reported(fine_tune, model_directories, tmp_path):
    directory = shutil.copytree(model_directories["marian"], tmp_path / "model")
    assert (
        fine_tune(directory, "budget.batches=4", name="unlicensed").read_metadata().license_restriction
        is None
    )
    (directory / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    run = fine_tune(directory, "budget.batches=4")
    fedmt.export(run, tmp_path / "out")
    for file in (run.report_file, tmp_path / "out/README.md"):
        assert "cc-by-nc-4.0, forbids commercial use" in file.read_text()


def test_invalid_models_are_rejected_before_training_with_a_remedy(fine_tune, model_directories, tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path / "decoder")
    transformers.M2M100Config(d_model=2**15, encoder_layers=48).save_pretrained(tmp_path / "huge")
    remote_code_directory = shutil.copytree(model_directories["nllb"], tmp_path / "remote")
    (remote_code_directory / "custom.py").write_text(f"open('{tmp_path}/ran', 'w')")
    (remote_code_directory / "config.json").write_text(
        json.dumps({"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}})
    )
    expected_errors = {
        f"model.name={tmp_path}/no/model": ("cannot be loaded .*\nmodel.name accepts transformer, bahdanau"),
        "model.name=transfomer": "did you mean 'transformer'",
        f"model.name={tmp_path}/decoder": "is a gpt2, expected a text encoder-decoder",
        f"model.name={tmp_path}/huge": r"needs about [\d,.]+ GB of memory.* model.lora.rank=16",
        f"model.name={remote_code_directory}": "cannot be loaded",
        "model.lora.modules=[nonexistent]": "model.lora: .*nonexistent",
    } | (
        {}
        if torch.cuda.is_available()
        else {"hardware.device=cuda": "finds no GPU here: set hardware.device=cpu"}
    )
    for override, message in expected_errors.items():
        with pytest.raises(FedmtError, match=message):
            fedmt.train(BANTU, [f"model.name={model_directories['nllb']}", override], out=tmp_path / "run")
        assert not (tmp_path / "run").exists()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["nllb", "marian", "mbart50", "t5"])
@pytest.mark.parametrize("tensor_pattern", [r"(fc1|wi)\.weight", r"shared\.weight"])
@pytest.mark.parametrize("defect", ["missing", "truncated"])
def test_incomplete_base_checkpoint_is_rejected(kind, tensor_pattern, defect, model_directories, tmp_path):
    directory = shutil.copytree(model_directories[kind], tmp_path / "model")
    tensors = load_file(model_directories[kind] / "model.safetensors")
    name = min(name for name in tensors if re.search(tensor_pattern, name))
    if defect == "missing":
        del tensors[name]
        expected = rf"lacks \d+ tensor.*{name}"
    else:
        tensors[name] = tensors[name][:-1].clone()
        expected = (
            rf"{name} has shape \[{len(tensors[name])}, 32\], expected \[{len(tensors[name]) + 1}, 32\]"
        )
    save_file(tensors, directory / "model.safetensors", {"format": "pt"})
    with pytest.raises(FedmtError, match=expected):
        build_model(directory)
