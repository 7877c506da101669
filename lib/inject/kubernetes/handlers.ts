// Kubernetes' probes and lifecycle hooks, written as a wrapper's probes and actions.
import { type Action, parseAction } from '../../config/actions.js';
import { parseReadyProbe } from '../../config/dependencies.js';
import type { Field } from '../../documents/field.js';
import { quoted } from '../../log/text.js';
import type { Written } from '../../plan/unit.js';
import type { Probe } from '../../probes/probe.js';
import { BadValue } from '../../values/basic.js';
import { hostAndPort } from '../../values/hosts.js';
import { joinWords } from '../../values/words.js';
import { expandInProbe } from './variables.js';
import { nameOf } from './workloads.js';

/** Linux starts no program with an argument of over 128 KiB. */
const MAX_OPTION_BYTES = 128_000;

export const HANDLER_KINDS = ['exec', 'httpGet', 'tcpSocket', 'grpc'];

/** The wrapper's equivalent of a probe or hook, or in `lost` the reason why there is none. */
type Translation<Value> = { written: Written<Value>; lost?: undefined } | { written?: undefined; lost: string };

export function translateProbe(probe: Field, container: Field): Translation<Probe> {
  const exec = probe.get('exec', 'command').texts();
  if (exec.length > 0) {
    return checked(`exec:${joinWords(expandInProbe(exec, container))}`, parseReadyProbe);
  }
  const handler = networkHandlerOf(probe);
  if (!handler) return { lost: 'it has no exec, httpGet, tcpSocket or grpc' };
  const { address, lost } = addressOf(handler, container);
  if (address === undefined) return { lost };
  if (handler.step === 'tcpSocket') return checked(`tcp://${address}`, parseReadyProbe);
  if (handler.step === 'httpGet') return checked(urlOf(handler, address, 'follow'), parseReadyProbe);
  const service = handler.get('service').optionalText();
  return checked(`grpc://${address}${service ? `/${encodeURIComponent(service)}` : ''}`, parseReadyProbe);
}

/** The kubelet expands no variable in a hook. */
export function translateHook(hook: Field, container: Field): Translation<Action> {
  const exec = hook.get('exec', 'command').texts();
  if (exec.length > 0) return checked(`exec:${joinWords(exec)}`, parseAction);
  const seconds = hook.get('sleep', 'seconds').number();
  if (seconds !== undefined) return checked(`sleep:${seconds}s`, parseAction);
  const handler = hook.get('httpGet');
  if (handler.isEmpty) return { lost: 'it has no exec, httpGet or sleep' };
  const { address, lost } = addressOf(handler, container);
  return address === undefined ? { lost } : checked(urlOf(handler, address, 'method=GET', 'follow'), parseAction);
}

/** Every user of a node can read a command line, so a URL that may hold a secret goes in a variable. */
export function mayHoldSecret(text: string): boolean {
  return /^https?:.*[#&]header=(?!(host|accept|user-agent):)|^\w+:\/\/[^/]*@/i.test(text);
}

/** How many seconds after a container's start the kubelet gives up on a probe that never passes. */
export function allowanceOf(probe: Field): number {
  return (probe.get('initialDelaySeconds').number() ?? 0) + thresholdOf(probe) * periodOf(probe);
}

export function periodOf(probe: Field): number {
  return probe.get('periodSeconds').number() || 10;
}

export function thresholdOf(probe: Field): number {
  return probe.get('failureThreshold').number() || 3;
}

/** Rounds a number up, and fits it into a probe's 32-bit field. */
export function int32(number: number): number {
  return Math.min(Math.ceil(number), 2 ** 31 - 1);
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
  if (/^[\d._]+$/.test(written)) return handler.get('port').number();
  const ports = container.get('ports').items();
  const named = ports.find((port) => nameOf(port) === written);
  return named?.get('containerPort').number();
}

function addressOf(
  handler: Field,
  container: Field,
): { address: string; lost?: undefined } | { address?: undefined; lost: string } {
  const port = portOf(handler, container);
  if (port === undefined) return { lost: `the container has no port named ${quoted(handler.get('port').text())}` };
  const host = handler.get('host').optionalText() || 'localhost';
  return { address: hostAndPort(host, port) };
}

function urlOf(handler: Field, address: string, ...settings: string[]): string {
  const scheme = handler.get('scheme').optionalText()?.toLowerCase() || 'http';
  const path = (handler.get('path').optionalText() ?? '').replace(/^\/|#.*/gs, '').replace(/\s/g, encodeURIComponent);
  const headers = handler.get('httpHeaders').items();
  // encodeURIComponent throws on half a surrogate pair, which the trip through a buffer replaces.
  const escape = (text: string): string => encodeURIComponent(Buffer.from(text).toString());
  const pairs = headers.map(
    (header) => `header=${escape(nameOf(header))}:${escape(header.get('value').optionalText() ?? '')}`,
  );
  // The kubelet checks no certificate. A wrapper checks them, except on localhost.
  const laxness = handler.get('host').optionalText() ? ['insecure'] : [];
  return `${scheme}://${address}/${path}#${[...pairs, ...settings, ...laxness].join('&')}`;
}

/** Has the wrapper's own parser read the text, so that we never write an option that the wrapper would refuse. */
function checked<Value>(text: string, parse: (text: string) => Value): Translation<Value> {
  if (Buffer.byteLength(text) > MAX_OPTION_BYTES) return { lost: 'it is too long to be an argument of the wrapper' };
  try {
    return { written: { ...parse(text), text } };
  } catch (error) {
    if (!(error instanceof BadValue)) throw error;
    return { lost: `expected ${error.message}` };
  }
}
