"""Works with TF-Agents 0.19. Import this before TensorFlow: it sets the legacy-Keras switch.

TF-Agents' Python environments, policies, metrics and replay buffers need nothing from here to run
in our `PyDriver`.
"""

from .tf_agents_agent import TFAgentsAgent
from .tf_agents_builders import tf_agents_dqn, tf_agents_ppo
from .tf_agents_records import from_tf_agents, to_tf_agents
from .tf_agents_views import to_tf_agents_environment, to_tf_agents_policy

__all__ = [
    "TFAgentsAgent",
    "from_tf_agents",
    "tf_agents_dqn",
    "tf_agents_ppo",
    "to_tf_agents",
    "to_tf_agents_environment",
    "to_tf_agents_policy",
]
