"""Works with TF-Agents 0.19. Import this before TensorFlow: it sets the legacy-Keras switch.

TF-Agents' Python environments, policies, metrics and replay buffers need nothing from here to run
in our `PyDriver`.
"""

from ._tf_agents.agent import TFAgentsAgent
from ._tf_agents.builders import tf_agents_dqn, tf_agents_ppo
from ._tf_agents.records import from_tf_agents, to_tf_agents
from ._tf_agents.repairs import repair
from ._tf_agents.views import to_tf_agents_environment, to_tf_agents_policy

__all__ = [
    "TFAgentsAgent",
    "from_tf_agents",
    "tf_agents_dqn",
    "tf_agents_ppo",
    "to_tf_agents",
    "to_tf_agents_environment",
    "to_tf_agents_policy",
]

repair()
