"""The component `backprop`: its settings, their validation, and the assembly of its trainer."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt

import gaexp
from gaexp import Amount, Budget, Data, History, Network, RandomStreams, Refusal, Result, Trainer
from gaexp_backprop.early_stopping import StoppingCriteria
from gaexp_backprop.optimizer import LocalRule, Rule, find_design, format_rule_names
from gaexp_backprop.saturation import Saturation
from gaexp_mlp.network import MAX_WEIGHTS, mlp

DEFAULT_EPOCHS = 500
RESTART_BYTES_PER_WEIGHT = 24  # the initial weights, the final weights, and a copy in the result


def _resolve_batch_size(batch: Literal["full"] | int, data: Data) -> int:
    return len(data.train) if batch == "full" else min(batch, len(data.train))


def _check_batch(part: Trainer, registry: gaexp.Registry) -> Iterator[Refusal]:
    if part["batch"] != "full" and not part["rule"].supports_minibatches:
        message = f"{part['rule'].name} needs the full-batch gradient, not batch = {part['batch']}"
        names = format_rule_names(lambda rule: rule.supports_minibatches, "use batches", registry)
        hint = f"Use batch = full. {names}"
        yield Refusal(message, hint, at="batch", code="conflicting-settings")


def _check_network(part: Trainer, data: Data | None) -> Iterator[Refusal]:
    if part["network"].component.target is not mlp:
        message = f"backprop cannot train the network {part['network'].name}"
        yield Refusal(message, "Use an mlp.", at="network", code="incompatible-component")
    elif design := find_design(part, data):
        for activation in dict.fromkeys(design.activations):
            if activation().backward is None:
                message = f"backprop cannot differentiate the activation {activation.name}"
                hint = "Use an activation such as sigmoid, or train this network with ga."
                yield Refusal(message, hint, code="incompatible-component")


def _check_starts(part: Trainer, previous: Trainer | None, data: Data | None) -> Iterator[str]:
    starts = part["starts"]
    if previous and "candidates" in previous.tags["gives"]:
        return
    if isinstance(starts, float):
        yield "starts is a fraction of a previous stage's networks; without any there is one start"
    elif starts > 1 and (design := find_design(part, data)):
        size = RESTART_BYTES_PER_WEIGHT * starts * design.weight_count
        gaexp.require_memory(size, f"{starts:,} starts", "Use fewer.", at=part.get_span("starts"))


def _check_early_stopping(part: Trainer, data: Data | None) -> Iterator[str]:
    for setting in ("patience", "overfit"):
        if data and not len(data.validation) and part[setting] is not None:
            yield f"{setting} has no effect, since there are no validation rows"


def _check_optimizer(part: Trainer, data: Data | None) -> Iterator[str]:
    rule, design = part["rule"], find_design(part, data)
    if not (data and design) or design.weight_count > MAX_WEIGHTS:  # `mlp` reports that
        return
    batch_size = _resolve_batch_size(part["batch"], data)
    try:
        optimizer = rule.build_optimizer(design, data, batch_size, RandomStreams((0,)))
        if isinstance(optimizer, LocalRule) and not optimizer.calls_kernels:  # would load Numba
            rule.dry_run_update(optimizer)
    except Refusal:
        raise
    except Exception as error:  # only a note, so that the trials of other arms still run
        reason = f"{type(error).__name__}: {error}"
        yield f'the rule "{rule.name}" raised an exception, so its trials may fail ({reason})'


@gaexp.component(
    "trainer",
    takes=("candidates", "features"),
    gives=("candidates",),
    check=(_check_batch, _check_network, _check_starts, _check_early_stopping, _check_optimizer),
)
def backprop(
    data: Data,
    previous: Result | None,
    streams: RandomStreams,
    budget: Budget,
    history: History,
    *,
    rule: Annotated[Rule, "The optimizer"] = gaexp.gax("rprop"),
    batch: Annotated[Literal["full"] | int, Ge(1), "The batch size"] = "full",
    epochs: Annotated[
        int | None, Ge(1), f"The epochs of each start; {DEFAULT_EPOCHS} unless `evaluations` is set"
    ] = None,
    patience: Annotated[
        int | None, Ge(1), "Early stopping: the epochs allowed without a lower validation loss"
    ] = None,
    stop_at: Annotated[
        float | None, Ge(0), "Stop at this training loss: the mse, or the cross-entropy"
    ] = None,
    overfit: Annotated[
        float | None,
        Ge(0),
        "Stop once the validation loss of every fifth epoch is this fraction above its minimum",
    ] = None,
    progress: Annotated[
        float | None,
        Gt(0),
        "Stop once the mean training loss of five epochs is within this fraction of their minimum",
    ] = None,
    starts: Annotated[
        Amount, Gt(0), "The number of restarts: from the previous stage's best, or else random"
    ] = 1,
    saturation: Annotated[Saturation | None, "Keeps saturated sigmoid units learning"] = None,
    weight_decay: Annotated[float, Ge(0), "The coefficient of the L2 penalty"] = 0.0,
    network: Annotated[Network, "The network; by default the spec's"] = gaexp.gax("{}"),
) -> gaexp.IterativeTrainer[Any]:
    """Train a network by backpropagation and gradient descent.

    It returns the weights with the lowest validation loss, or the last without validation rows.
    """
    with gaexp.pause_timer():
        from gaexp_backprop.compiled_loop import CompiledEpochRunner
        from gaexp_backprop.training_loop import BackpropTrainer, EpochRunner, PythonEpochRunner
        from gaexp_mlp.learner import Perceptron

    learner = network(data=data, budget=budget)
    assert isinstance(learner, Perceptron)
    allocation = None if epochs else budget.share  # it replaces DEFAULT_EPOCHS
    limit = min(budget.left, allocation or budget.left)
    if previous and previous.candidates:
        best = previous.select_best(starts)[0]
        weights = best[: int(min(len(best), limit))]
    else:
        count = max(1, gaexp.count_of(starts, 1))
        weights = learner.initial(int(min(count, limit)), streams["init"])
    max_epochs = epochs or allocation or DEFAULT_EPOCHS
    target_loss = None if stop_at is None else stop_at / learner.to_user_units(1.0)
    criteria = StoppingCriteria(max_epochs, patience, target_loss, overfit, progress)

    batch_size = _resolve_batch_size(batch, data)
    optimizer = rule.build_optimizer(learner.design, data, batch_size, streams)
    runner: EpochRunner
    if isinstance(optimizer, LocalRule):
        rule.dry_run_update(optimizer)
        backwards, rng = learner.backward_kernels, streams["train"]
        if saturation:
            backwards = saturation(design=learner.design, backwards=backwards)
        runner = CompiledEpochRunner(optimizer, learner, backwards, batch_size, weight_decay, rng)
    else:
        runner = PythonEpochRunner(optimizer, learner, weight_decay)
    return BackpropTrainer(learner, rule, runner, weights, criteria, limit, history)
