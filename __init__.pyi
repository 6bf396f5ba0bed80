# The names of `drivetrain`. Editors and mypy read this file, and `__init__.py` loads each lazily.

from .agents.bc import BCAgent as BCAgent
from .agents.classic import ClassicAgent as ClassicAgent
from .agents.dqn import DQNAgent as DQNAgent
from .agents.inputs import network_rules as network_rules
from .agents.iql import IQLAgent as IQLAgent
from .agents.networks import Cnn as Cnn, Mlp as Mlp, Recurrent as Recurrent
from .agents.ppo import PPOAgent as PPOAgent
from .agents.sac import SACAgent as SACAgent
from .agents.schedules import LinearSchedule as LinearSchedule
from .drivers.dynamic_episode_driver import DynamicEpisodeDriver as DynamicEpisodeDriver
from .drivers.dynamic_step_driver import DynamicStepDriver as DynamicStepDriver
from .drivers.evaluation import evaluate as evaluate
from .drivers.py_driver import PyDriver as PyDriver
from .drivers.ray_driver import RayBatch as RayBatch, RayDriver as RayDriver
from .drivers.tf_driver import TFDriver as TFDriver
from .environments.batched_py_environment import BatchedPyEnvironment as BatchedPyEnvironment
from .environments.built_in import (
    BitFlip as BitFlip,
    ClassificationBandit as ClassificationBandit,
    ConnectFour as ConnectFour,
    CueRecall as CueRecall,
    Firefighting as Firefighting,
    GridWorld as GridWorld,
    ScriptedEnvironment as ScriptedEnvironment,
)
from .environments.checker import check_environment as check_environment
from .environments.parallel_py_environment import ParallelPyEnvironment as ParallelPyEnvironment
from .environments.py_environment import PyEnvironment as PyEnvironment
from .environments.suite_dm_env import (
    load_bsuite as load_bsuite,
    load_dm_control as load_dm_control,
)
from .environments.suite_gym import load_gym as load_gym, wrap_gym as wrap_gym
from .environments.suite_gymnasium import load as load, load_atari as load_atari, wrap as wrap
from .environments.suite_pettingzoo import (
    batch_games as batch_games,
    wrap_game as wrap_game,
    wrap_turn_based as wrap_turn_based,
)
from .environments.suite_tf import load_tf as load_tf
from .environments.tf_classic_control import TFCartPole as TFCartPole, TFPendulum as TFPendulum
from .environments.tf_environment import TFEnvironment as TFEnvironment
from .environments.tf_py_environment import TFPyEnvironment as TFPyEnvironment
from .environments.tf_time_limit import TFTimeLimit as TFTimeLimit
from .environments.wrappers import (
    ActionClipWrapper as ActionClipWrapper,
    ActionDiscretizeWrapper as ActionDiscretizeWrapper,
    ActionMaskWrapper as ActionMaskWrapper,
    ActionOffsetWrapper as ActionOffsetWrapper,
    ActionRepeat as ActionRepeat,
    ActionRescaleWrapper as ActionRescaleWrapper,
    EndOnExceptionWrapper as EndOnExceptionWrapper,
    EndOnSuccessWrapper as EndOnSuccessWrapper,
    EpisodeWrapper as EpisodeWrapper,
    FlattenActionWrapper as FlattenActionWrapper,
    FlattenObservationsWrapper as FlattenObservationsWrapper,
    HistoryWrapper as HistoryWrapper,
    InfoToObservationWrapper as InfoToObservationWrapper,
    ObservationFilterWrapper as ObservationFilterWrapper,
    OneHotActionWrapper as OneHotActionWrapper,
    OneHotObservationWrapper as OneHotObservationWrapper,
    PyEnvironmentBaseWrapper as PyEnvironmentBaseWrapper,
    RowWrapper as RowWrapper,
    RunStats as RunStats,
    TimeLimit as TimeLimit,
)
from .interop.tf_agents import (
    TFAgentsAgent as TFAgentsAgent,
    tf_agents_dqn as tf_agents_dqn,
    tf_agents_ppo as tf_agents_ppo,
)
from .jobs.callbacks import (
    StopAtReturn as StopAtReturn,
    StopWithoutImprovement as StopWithoutImprovement,
)
from .jobs.collector import PyCollector as PyCollector
from .jobs.compiled_collector import CompiledCollector as CompiledCollector
from .jobs.imported import imported as imported
from .jobs.loggers import MLflowLogger as MLflowLogger, WandbLogger as WandbLogger
from .jobs.ray_collector import RayCollector as RayCollector
from .jobs.runs import Run as Run, load_run as load_run
from .jobs.train import train as train
from .observers.episode_collector import EpisodeCollector as EpisodeCollector
from .observers.py_metrics import (
    AverageEpisodeLengthMetric as AverageEpisodeLengthMetric,
    AverageReturnMetric as AverageReturnMetric,
    EnvironmentSteps as EnvironmentSteps,
    NumberOfEpisodes as NumberOfEpisodes,
)
from .observers.tf_metrics import (
    TFAverageEpisodeLengthMetric as TFAverageEpisodeLengthMetric,
    TFAverageReturnMetric as TFAverageReturnMetric,
)
from .policies.action_masks import MaskFromKey as MaskFromKey
from .policies.epsilon_greedy_policy import EpsilonGreedyPolicy as EpsilonGreedyPolicy
from .policies.greedy_policy import GreedyPolicy as GreedyPolicy
from .policies.keras_policy import KerasPolicy as KerasPolicy
from .policies.py_policy import PyPolicy as PyPolicy
from .policies.py_tf_eager_policy import PyTFEagerPolicy as PyTFEagerPolicy
from .policies.random_py_policy import RandomPyPolicy as RandomPyPolicy
from .policies.random_tf_policy import RandomTFPolicy as RandomTFPolicy
from .policies.scripted_py_policy import ScriptedPyPolicy as ScriptedPyPolicy
from .policies.tf_keras_policy import TFKerasPolicy as TFKerasPolicy
from .policies.tf_policy import TFPolicy as TFPolicy
from .recordings.recorder import Recorder as Recorder
from .recordings.recording import Recording as Recording
from .replay_buffers.hindsight import Hindsight as Hindsight
from .replay_buffers.py_uniform_replay_buffer import PyUniformReplayBuffer as PyUniformReplayBuffer
from .replay_buffers.replay_buffer import ReplayBuffer as ReplayBuffer
from .replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer as TFUniformReplayBuffer
from .specs import ArraySpec as ArraySpec, BoundedArraySpec as BoundedArraySpec
from .trajectories import (
    PolicyStep as PolicyStep,
    StepType as StepType,
    TimeStep as TimeStep,
    Trajectory as Trajectory,
    Transition as Transition,
    Unroll as Unroll,
)
from .trajectories.episode_batch import EpisodeBatch as EpisodeBatch
from .trajectories.masks import (
    episode_segments as episode_segments,
    make_attention_mask as make_attention_mask,
    make_timestep_mask as make_timestep_mask,
    masked_mean as masked_mean,
    masked_normalize as masked_normalize,
    masked_variance as masked_variance,
)
from .trajectories.packing import PackedEpisodes as PackedEpisodes, pack_episodes as pack_episodes
from .trajectories.padding import (
    initial_states as initial_states,
    split_and_pad_trajectories as split_and_pad_trajectories,
    unpad_trajectories as unpad_trajectories,
)
from .trajectories.returns import (
    discounted_returns as discounted_returns,
    generalized_advantages as generalized_advantages,
    lambda_returns as lambda_returns,
    retrace as retrace,
    vtrace as vtrace,
)
from .trajectories.trajectory import (
    to_n_step_transition as to_n_step_transition,
    to_transition as to_transition,
)

__version__: str
