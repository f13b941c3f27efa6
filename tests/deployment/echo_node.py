"""A site's SuperNode with an app that returns what it is sent, unless that is nothing, or the order to die."""

import os
import sys
from pathlib import Path

from flwr.app import Message

from fedwear_client.node.flower import run_supernode
from fedwear_client.node.folder import Node


def echo(message, context):
    if not message.content:
        raise ValueError("tool T17 is worn by 412 µm")
    if "die" in message.content:
        os._exit(1)
    return Message(message.content, reply_to=message)


node = Node(Path(sys.argv[1]))
invitation = node.enrolment().invitation
run_supernode(str(invitation.address), invitation.authority, node.key(), echo)
