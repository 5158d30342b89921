"""Quality of service: the profiles in use, and a subscription that suits any publisher."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
STREAM = QoSProfile(depth=10)
SENSOR = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)


class AdaptiveSubscription:
    """Asks for the best that every publisher on the topic offers.

    A reliable subscriber hears nothing from a best-effort driver, and a best-effort one loses most
    large images. Humble has no BEST_AVAILABLE policy, and Jazzy's chooses only once.
    """

    def __init__(self, node: Node, kind: type, topic: str, callback: Callable[[Any], None]) -> None:
        self._node, self._kind, self._topic, self._callback = node, kind, topic, callback
        self._profile = SENSOR
        self._subscription = node.create_subscription(kind, topic, callback, self._profile)

    def adapt(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self._subscription.topic_name)
        offers = [publisher.qos_profile for publisher in publishers]
        reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        latched = all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        profile = SENSOR if not reliable else LATCHED if latched else STREAM
        if offers and profile is not self._profile:
            self._node.destroy_subscription(self._subscription)
            self._profile = profile
            self._subscription = self._node.create_subscription(
                self._kind, self._topic, self._callback, profile
            )
