"""Compare genetic algorithms and small neural networks on your own data, honestly and fast.

This is the public API. Each name is imported on first use.
"""

from gaexp.utils import file_tracking as _file_tracking
lazy from gaexp import testing
lazy from gaexp.api import check, list_runs, run, show
lazy from gaexp.components.component import Component, Part, component, format_gax, function, gax
lazy from gaexp.components.hooks import hookimpl
lazy from gaexp.components.loader import load_registry
lazy from gaexp.components.parameter_types import Amount, Share, count_of
lazy from gaexp.components.registry import Registry
lazy from gaexp.diagnostics import Diagnostic
lazy from gaexp.exceptions import (
    BudgetExhaustedError,
    DiagnosticCollector,
    DivergenceError,
    Refusal,
    SpecError,
)
lazy from gaexp.execution.chain_runner import ChainRunner, ChainState
lazy from gaexp.execution.evaluator import Evaluator
lazy from gaexp.execution.optimizer_adapter import OptimizerAdapter
lazy from gaexp.execution.routine_optimizer import FlatObjective, RoutineOptimizer
lazy from gaexp.execution.scheduler import RunStatus
lazy from gaexp.experiment.compatibility import check_chain
lazy from gaexp.experiment.experiment import Experiment
lazy from gaexp.expressions.nodes import Call, Column, Formula, Function
lazy from gaexp.expressions.operators import is_missing
lazy from gaexp.expressions.scope import Scope, TimeIndex, match_name
lazy from gaexp.inference.pipeline import Pipeline
lazy from gaexp.io.readers import read_table, table_from_frame
lazy from gaexp.jit.kernel import Kernel, kernel, pause_timer
lazy from gaexp.jit.numba_internals import call_at
lazy from gaexp.model_export.export import export
lazy from gaexp.model_export.model_file import load_model
lazy from gaexp.preprocessing.subject_keys import fill_down, strip_suffix
lazy from gaexp.protocols.data import REJECTED, Data, DataSplit, Feature, Metric, Model, Prediction
lazy from gaexp.protocols.execution import SERIAL_EXECUTOR, Executor
lazy from gaexp.protocols.outputs import Exporter, Figure
lazy from gaexp.protocols.search import (
    Block,
    Candidates,
    IncrementalObjective,
    Objective,
    Problem,
    Scores,
    SearchSpace,
    Variable,
)
lazy from gaexp.protocols.sources import (
    ColumnSelector,
    DatasetSpec,
    DimensionReducer,
    Fold,
    Scaler,
    Splitter,
    Table,
    TableFormat,
    TableSource,
)
lazy from gaexp.protocols.space_transform import SpaceTransform
lazy from gaexp.protocols.training import (
    Budget,
    Chain,
    History,
    Hyperparameter,
    IterativeTrainer,
    Learner,
    LearningCurve,
    Network,
    Optimizer,
    RandomStreams,
    ReportingOptimizer,
    Result,
    Trainer,
)
lazy from gaexp.report.writer import write_report
lazy from gaexp.results.results import Results
lazy from gaexp.serialization.codec import compute_fingerprint
lazy from gaexp.serialization.records import Record, transform_values, walk_values
lazy from gaexp.tasks.objective import ProblemObjective, progress_of
lazy from gaexp.typing import Array, Booleans, Floats, Integers
lazy from gaexp.utils.file_utils import read_bytes, read_text
lazy from gaexp.utils.formatting import format_count, format_suggestion
lazy from gaexp.utils.limits import require_memory

_file_tracking.install_hook()

__all__ = [
    "REJECTED",
    "SERIAL_EXECUTOR",
    "Amount",
    "Array",
    "Block",
    "Booleans",
    "Budget",
    "BudgetExhaustedError",
    "Call",
    "Candidates",
    "Chain",
    "ChainRunner",
    "ChainState",
    "Column",
    "ColumnSelector",
    "Component",
    "Data",
    "DataSplit",
    "DatasetSpec",
    "Diagnostic",
    "DiagnosticCollector",
    "DimensionReducer",
    "DivergenceError",
    "Evaluator",
    "Executor",
    "Experiment",
    "Exporter",
    "Feature",
    "Figure",
    "FlatObjective",
    "Floats",
    "Fold",
    "Formula",
    "Function",
    "History",
    "Hyperparameter",
    "IncrementalObjective",
    "Integers",
    "IterativeTrainer",
    "Kernel",
    "Learner",
    "LearningCurve",
    "Metric",
    "Model",
    "Network",
    "Objective",
    "Optimizer",
    "OptimizerAdapter",
    "Part",
    "Pipeline",
    "Prediction",
    "Problem",
    "ProblemObjective",
    "RandomStreams",
    "Record",
    "Refusal",
    "Registry",
    "ReportingOptimizer",
    "Result",
    "Results",
    "RoutineOptimizer",
    "RunStatus",
    "Scaler",
    "Scope",
    "Scores",
    "SearchSpace",
    "Share",
    "SpaceTransform",
    "SpecError",
    "Splitter",
    "Table",
    "TableFormat",
    "TableSource",
    "TimeIndex",
    "Trainer",
    "Variable",
    "call_at",
    "check",
    "check_chain",
    "component",
    "compute_fingerprint",
    "count_of",
    "export",
    "fill_down",
    "format_count",
    "format_gax",
    "format_suggestion",
    "function",
    "gax",
    "hookimpl",
    "is_missing",
    "kernel",
    "list_runs",
    "load_model",
    "load_registry",
    "match_name",
    "pause_timer",
    "progress_of",
    "read_bytes",
    "read_table",
    "read_text",
    "require_memory",
    "run",
    "show",
    "strip_suffix",
    "table_from_frame",
    "testing",
    "transform_values",
    "walk_values",
    "write_report",
]
