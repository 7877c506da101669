import type { Probe } from '../../config/dependencies.js';
import { parsePreset, type Preset } from '../../config/presets.js';
import type { Written } from '../../plan/unit.js';
import { wordsOf } from './command.js';
import { nameOf, type Warn } from './field.js';
import { declaredPorts } from './handlers.js';
import type { Request } from './request.js';
import type { Container } from './workloads.js';

/** What each preset's container, or the last part of its image, is usually called. */
const NAMES: Readonly<Record<string, RegExp>> = {
  istio: /^(istio-proxy|proxyv2)$/,
  envoy: /^envoy(-(proxy|sidecar|distroless|alpine))?$/,
  linkerd: /^linkerd2?-proxy$/,
  cloudsql: /^cloud-?sql(-?(auth-)?proxy)?$|^gce-proxy$/,
  dapr: /^daprd$/,
  vault: /^vault-agent$/,
  consul: /^(consul-dataplane|envoy-sidecar)$/,
};
/** People write these into their manifests themselves, under any name. The others are added by an injector. */
const HAND_WRITTEN = ['envoy', 'cloudsql'];

/** A preset, and the container that it stands for if the pod is seen to have that. */
export interface PlacedPreset extends Preset {
  text: string;
  container: Container | undefined;
}

export function placePresets(
  texts: readonly string[],
  request: Request,
  containers: readonly Container[],
): PlacedPreset[] {
  const candidates = containers.filter(({ name }) => !request.keystones.includes(name));
  return texts.map((text) => {
    const preset = parsePreset(text, {});
    const isNamed = ({ name, value }: Container): boolean =>
      [name, imageName(value.get('image').text())].some((word) => NAMES[preset.name]?.test(word));
    const port = Number(new URL((preset.ready ?? preset.quit).url).port);
    // A port is weak evidence, so it is never what makes a container a sidecar.
    const hasPort = ({ name, value }: Container): boolean =>
      request.sidecars.includes(name) && declaredPorts(value).includes(port);
    const container = isLocal(preset) ? (candidates.find(isNamed) ?? candidates.find(hasPort)) : undefined;
    return { ...preset, text, container };
  });
}

/** The readiness of the sidecars that are added to the pod later. One that people write in themselves may be any container. */
export function meshProbes(presets: readonly PlacedPreset[]): Written<Probe>[] {
  const later = presets.filter(
    (preset) => !preset.container && (!isLocal(preset) || !HAND_WRITTEN.includes(preset.name)),
  );
  return later.flatMap(({ ready }) => (ready ? [{ ...ready, text: ready.url }] : []));
}

/** The Cloud SQL proxy has no endpoint to wait on unless it is told to. */
export function warnOfClosedEndpoint({ name, container }: PlacedPreset, warn: Warn): void {
  if (name !== 'cloudsql' || !container?.value.get('envFrom').isEmpty) return;
  const given = [...wordsOf(container), ...container.value.get('env').items().map(nameOf)].join(' ');
  if (!/health[-_]check/i.test(given))
    warn(container.value, `the cloudsql preset needs --health-check: give that to ${container.name}`);
}

function isLocal({ quit }: Preset): boolean {
  return /^(localhost|127\.|\[::1\])/.test(new URL(quit.url).hostname);
}

function imageName(reference: string): string {
  return /([^/:@]*)(:[^/@]*)?(@.*)?$/.exec(reference.slice(0, 1000))?.[1] ?? '';
}
