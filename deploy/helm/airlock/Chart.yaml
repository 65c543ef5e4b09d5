apiVersion: v2
name: airlock
description: MicroVM sandboxes for AI agents, on PostgreSQL and S3
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
