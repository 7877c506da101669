apiVersion: v2
name: epitaph-webhook
description: An admission webhook that does to each annotated pod what epitaph inject does to a manifest
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.29.0-0'
