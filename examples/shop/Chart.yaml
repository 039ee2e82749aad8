apiVersion: v2
name: shop
description: A small application for several machines. docs/nodes.md walks through it.
version: 0.1.0
