import { joinWords } from '../../config/words.js';
import { parseReadyProbe } from '../../config/dependencies.js';
import { BadValue } from '../../config/values.js';
import type { Value } from '../../documents/value.js';
import { quoted } from '../../log/text.js';
import { expand } from './variables.js';
import { type Container, field, nameOf, type Warn } from './workloads.js';

interface Translation {
  ready?: string;
  /** Why `ready` is missing, or less than the probe. */
  lost?: string;
}

/** The `--ready` that says what the container's startup probe says, or else its readiness probe. */
export function deriveReady({ name, value }: Container, warn: Warn): string | undefined {
  const probe = [field(value, 'startupProbe'), field(value, 'readinessProbe')].find(({ isEmpty }) => !isEmpty);
  if (!probe) return undefined;
  const { ready, lost } = checked(translate(probe, value));
  if (lost) {
    const instead = ready ? `once ${ready} accepts a connection` : 'as soon as it starts';
    warn(
      probe,
      `cannot translate the ${probe.label} of ${name}: ${lost}. It counts as ready ${instead}; set EPITAPH_READY in its env to change that`,
    );
  }
  return ready;
}

/** How many seconds the kubelet gives the container to start. */
export function startupAllowance({ value }: Container): number {
  const probe = field(value, 'startupProbe');
  const number = (key: string, fallback: number): number => Number(field(probe, key).optionalText()) || fallback;
  return probe.isEmpty
    ? 0
    : number('initialDelaySeconds', 0) + number('failureThreshold', 3) * number('periodSeconds', 10);
}

function translate(probe: Value, container: Value): Translation {
  const exec = field(probe, 'exec', 'command').items();
  if (exec.length > 0) return { ready: `exec:${joinWords(exec.map((word) => probeWord(word, container)))}` };

  const kind = ['httpGet', 'tcpSocket', 'grpc'].find((key) => !field(probe, key).isEmpty);
  if (!kind) return { lost: 'it has no exec, httpGet, tcpSocket or grpc' };
  const handler = field(probe, kind);
  const written = field(handler, 'port').text();
  const port = /^[\d.]+$/.test(written) ? written : namedPort(written, container);
  if (port === undefined) return { lost: `the container has no port named ${quoted(written)}` };
  const host = field(handler, 'host').optionalText() || 'localhost';
  const authority = `${host.includes(':') ? `[${host}]` : host}:${Number(port)}`;

  const tcp = `tcp://${authority}`;
  if (kind === 'tcpSocket') return { ready: tcp };
  if (kind === 'grpc') return { ready: tcp, lost: 'epitaph does not speak gRPC' };
  if (field(handler, 'httpHeaders').items().length > 0) return { ready: tcp, lost: 'epitaph sends no httpHeaders' };
  const scheme = field(handler, 'scheme').optionalText()?.toLowerCase() || 'http';
  const path = (field(handler, 'path').optionalText() ?? '').replace(/^\//, '').replace(/\s/g, encodeURIComponent);
  return { ready: `${scheme}://${authority}/${path}` };
}

function checked(translation: Translation): Translation {
  try {
    if (translation.ready !== undefined) parseReadyProbe(translation.ready);
    return translation;
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    return { lost: `expected ${error.message}` };
  }
}

function namedPort(name: string, container: Value): string | undefined {
  const ports = field(container, 'ports').items();
  const port = ports.find((candidate) => nameOf(candidate) === name);
  return port && field(port, 'containerPort').text();
}

/** In a probe, the kubelet expands each variable to its `value` as written, which is nothing if it has a `valueFrom`. */
function probeWord(word: Value, container: Value): string {
  const variables = field(container, 'env').items();
  return expand(word.text(), (name) => {
    const variable = variables.findLast((candidate) => nameOf(candidate) === name);
    return variable && (field(variable, 'value').optionalText() ?? '');
  });
}
