"""Flower bundles this directory and sends it to every node, so it contains only imports and no corpus."""

import fedmt.clients.app
import fedmt.server.app

server = fedmt.server.app.app
client = fedmt.clients.app.simulated
