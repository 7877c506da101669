import { attempt } from '../log/errors.js';
import { BadValue, type Environment, inKubernetes } from '../values/basic.js';
import { parseAuthority } from '../values/hosts.js';
import { type HttpTarget, parseHttp } from '../values/targets.js';

type Endpoint = readonly [port: number, path: string];

interface PresetDefinition {
  ready?: Endpoint;
  quit: Endpoint;
  /** In Kubernetes, the sidecar's injector moves the quit endpoint to this port. */
  quitPortInKubernetes?: number;
  /** What turns the quit endpoint on, for the warning when it is off. */
  needs?: string;
  /** The sidecar stays up for a while after a quit, so that gets no warning. */
  lingers?: true;
  /** A header, and the variable that holds its value. */
  token?: readonly [header: string, variable: string];
}

export const PRESETS: Readonly<Record<string, PresetDefinition>> = {
  istio: { ready: [15021, '/healthz/ready'], quit: [15020, '/quitquitquit'] },
  envoy: { ready: [9901, '/ready'], quit: [9901, '/quitquitquit'], needs: 'an admin listener' },
  linkerd: {
    ready: [4191, '/ready'],
    quit: [4191, '/shutdown'],
    needs:
      'the annotation config.linkerd.io/proxy-admin-shutdown: enabled (LINKERD2_PROXY_SHUTDOWN_ENDPOINT_ENABLED=true)',
  },
  cloudsql: { ready: [9090, '/startup'], quit: [9091, '/quitquitquit'], needs: '--health-check --quitquitquit' },
  dapr: {
    ready: [3500, '/v1.0/healthz/outbound'],
    quit: [3500, '/v1.0/shutdown'],
    token: ['dapr-api-token', 'DAPR_API_TOKEN'],
  },
  vault: { quit: [8200, '/agent/v1/quit'], needs: 'the annotation vault.hashicorp.com/agent-enable-quit: "true"' },
  consul: { ready: [19000, '/ready'], quit: [20300, '/graceful_shutdown'], quitPortInKubernetes: 20600, lingers: true },
};

/** A sidecar that cannot be wrapped, and so is waited for and told to quit over HTTP. */
export interface Preset {
  name: string;
  ready: HttpTarget | undefined;
  quit: HttpTarget;
  needs: string | undefined;
  lingers: boolean;
}

export function parsePreset(text: string, env: Environment): Preset {
  const [word = '', address = 'localhost', ...more] = text.split('@');
  const name = word.toLowerCase();
  const definition = Object.hasOwn(PRESETS, name) ? PRESETS[name] : undefined;
  const authority = parseAuthority(address);
  if (!definition || !authority || more.length > 0) {
    throw new BadValue(`one of ${Object.keys(PRESETS).join(', ')}, optionally followed by @HOST or @HOST:PORT`);
  }
  const token = definition.token && env[definition.token[1]]?.trim();
  const target = ([port, path]: Endpoint): HttpTarget => ({
    ...parseHttp(`http://${authority.host}:${authority.port ?? port}${path}`),
    ...(definition.token && token ? { headers: { [definition.token[0]]: token } } : {}),
  });
  const [quitPort, quitPath] = definition.quit;
  return {
    name,
    ready: definition.ready && target(definition.ready),
    quit: target([(inKubernetes(env) && definition.quitPortInKubernetes) || quitPort, quitPath]),
    needs: definition.needs,
    lingers: definition.lingers ?? false,
  };
}

/** The kubelet stops a native sidecar itself, and would start one again that had quit. */
export function presetsToQuit(settings: { preset: Preset[]; 'istio-status': string | undefined }): Preset[] {
  return settings.preset.filter(({ name }) => name !== 'istio' || !isNativeIstio(settings['istio-status']));
}

/** An unreadable status counts as not native, since a Job would hang if the quit were left out. */
function isNativeIstio(status = '{}'): boolean {
  const initContainers = attempt(() => (JSON.parse(status) as { initContainers?: unknown }).initContainers);
  return Array.isArray(initContainers) && initContainers.includes('istio-proxy');
}
