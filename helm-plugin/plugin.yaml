# Helm 4 takes a post-renderer only as a plugin.
apiVersion: v1
type: postrenderer/v1
name: epitaph
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${HELM_PLUGIN_DIR}/post-render.sh
