import { parsePreset, type Preset } from '../../config/presets.js';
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
  container: Container | undefined;
}

export function placePresets(request: Request, containers: readonly Container[]): PlacedPreset[] {
  const candidates = containers.filter(({ name }) => !request.keystones.includes(name));
  return request.preset.map((text) => {
    const preset = parsePreset(text, {});
    const isNamed = ({ name, value }: Container): boolean =>
      [name, imageName(value.get('image').text())].some((word) => NAMES[preset.name]?.test(word));
    const port = Number(new URL((preset.ready ?? preset.quit).url).port);
    // A port is weak evidence, so it is never what leaves a container unwrapped.
    const hasPort = ({ name, value }: Container): boolean =>
      request.sidecars.includes(name) && declaredPorts(value).includes(port);
    const container = isLocal(preset) ? (candidates.find(isNamed) ?? candidates.find(hasPort)) : undefined;
    return { ...preset, container };
  });
}

/** The presets that a wrapper other than a keystone can wait for, and be sure that they do not wait for it. */
export function presetsBefore(name: string, presets: readonly PlacedPreset[], request: Request): PlacedPreset[] {
  return presets.filter((preset) => {
    if (!preset.container) return !isLocal(preset) || !HAND_WRITTEN.includes(preset.name);
    const { sidecars } = request;
    return !sidecars.includes(name) || sidecars.indexOf(preset.container.name) < sidecars.indexOf(name);
  });
}

/** The Cloud SQL proxy has neither endpoint unless it is told to. */
export function warnOfClosedEndpoints({ name, container }: PlacedPreset, warn: Warn): void {
  if (name !== 'cloudsql' || !container?.value.get('envFrom').isEmpty) return;
  const given = [...wordsOf(container), ...container.value.get('env').items().map(nameOf)].join(' ');
  if (/health[-_]check/i.test(given) && /quitquitquit/i.test(given)) return;
  warn(container.value, `the cloudsql preset needs --health-check and --quitquitquit: give both to ${container.name}`);
}

function isLocal({ quit }: Preset): boolean {
  return /^(localhost|127\.|\[::1\])/.test(new URL(quit.url).hostname);
}

function imageName(reference: string): string {
  return /([^/:@]*)(:[^/@]*)?(@.*)?$/.exec(reference.slice(0, 1000))?.[1] ?? '';
}
