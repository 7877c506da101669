// Kubernetes' probes and lifecycle hooks, written as a wrapper's probes and actions.
import { parseAction } from '../../config/actions.js';
import { parseReadyProbe } from '../../config/dependencies.js';
import { hostAndPort } from '../../config/hosts.js';
import { BadValue } from '../../config/values.js';
import { joinWords } from '../../config/words.js';
import { quoted } from '../../log/text.js';
import { type Field, nameOf } from './field.js';
import { expandInProbe } from './variables.js';

/** Linux starts no program with an argument of over 128 KiB. */
const MAX_OPTION_BYTES = 128_000;

export const HANDLER_KINDS = ['exec', 'httpGet', 'tcpSocket', 'grpc'];

/** The text of an option, or why there can be none. */
export type Translation = { text: string; lost?: undefined } | { text?: undefined; lost: string };

export function translateProbe(probe: Field, container: Field): Translation {
  const exec = probe.get('exec', 'command').texts();
  if (exec.length > 0) {
    return checked(`exec:${joinWords(expandInProbe(exec, container))}`, parseReadyProbe);
  }
  const handler = networkHandlerOf(probe);
  if (!handler) return { lost: 'it has no exec, httpGet, tcpSocket or grpc' };
  const { text: address, lost } = addressOf(handler, container);
  if (address === undefined) return { lost };
  if (handler.step === 'tcpSocket') return checked(`tcp://${address}`, parseReadyProbe);
  if (handler.step === 'httpGet') return checked(urlOf(handler, address, 'follow'), parseReadyProbe);
  const service = handler.get('service').optionalText();
  return checked(`grpc://${address}${service ? `/${encodeURIComponent(service)}` : ''}`, parseReadyProbe);
}

/** The kubelet expands no variable in a hook. */
export function translateHook(hook: Field, container: Field): Translation {
  const exec = hook.get('exec', 'command').texts();
  if (exec.length > 0) return checked(`exec:${joinWords(exec)}`, parseAction);
  const seconds = hook.get('sleep', 'seconds').number();
  if (seconds !== undefined) return checked(`sleep:${seconds}s`, parseAction);
  const handler = hook.get('httpGet');
  if (handler.isEmpty) return { lost: 'it has no exec, httpGet or sleep' };
  const { text: address, lost } = addressOf(handler, container);
  return address === undefined ? { lost } : checked(urlOf(handler, address, 'method=GET', 'follow'), parseAction);
}

/** The port of a probe that goes to the pod itself. */
export function localPortOf(probe: Field, container: Field): number | undefined {
  const handler = networkHandlerOf(probe);
  return handler?.get('host').isEmpty ? portOf(handler, container) : undefined;
}

export function declaredPorts(container: Field): (number | undefined)[] {
  const ports = container.get('ports').items();
  return ports.map((port) => port.get('containerPort').number());
}

function networkHandlerOf(probe: Field): Field | undefined {
  return ['httpGet', 'tcpSocket', 'grpc'].map((kind) => probe.get(kind)).find(({ isEmpty }) => !isEmpty);
}

function portOf(handler: Field, container: Field): number | undefined {
  const written = handler.get('port').text();
  if (/^[\d.]+$/.test(written)) return Number(written);
  const ports = container.get('ports').items();
  const named = ports.find((port) => nameOf(port) === written);
  return named?.get('containerPort').number();
}

function addressOf(handler: Field, container: Field): Translation {
  const port = portOf(handler, container);
  if (port === undefined) return { lost: `the container has no port named ${quoted(handler.get('port').text())}` };
  const host = handler.get('host').optionalText() || 'localhost';
  return { text: hostAndPort(host, port) };
}

function urlOf(handler: Field, address: string, ...settings: string[]): string {
  const scheme = handler.get('scheme').optionalText()?.toLowerCase() || 'http';
  const path = (handler.get('path').optionalText() ?? '').replace(/^\/|#.*/gs, '').replace(/\s/g, encodeURIComponent);
  const headers = handler.get('httpHeaders').items();
  // The trip through a buffer mends half a surrogate pair, which cannot be encoded.
  const escape = (text: string): string => encodeURIComponent(Buffer.from(text).toString());
  const pairs = headers.map(
    (header) => `header=${escape(nameOf(header))}:${escape(header.get('value').optionalText() ?? '')}`,
  );
  // The kubelet checks no certificate. On localhost, nor does a wrapper.
  const laxness = handler.get('host').optionalText() ? ['insecure'] : [];
  return `${scheme}://${address}/${path}#${[...pairs, ...settings, ...laxness].join('&')}`;
}

function checked(text: string, parse: (text: string) => unknown): Translation {
  if (Buffer.byteLength(text) > MAX_OPTION_BYTES) return { lost: 'it is too long to be an argument of the wrapper' };
  try {
    parse(text);
    return { text };
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    return { lost: `expected ${error.message}` };
  }
}
