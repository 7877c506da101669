import { formatDuration } from '../log/text.js';
import { BadValue, isName, parseDuration, parsePath } from '../values/basic.js';
import { parseSignal, signalName } from '../values/signals.js';
import { type ExecTarget, type HttpTarget, parseExec, parseHttp, splitScheme } from '../values/targets.js';

export type Action =
  | ExecTarget
  | HttpTarget
  | { kind: 'signal'; label: string; signal: number }
  | { kind: 'restart'; label: string }
  | { kind: 'sleep'; label: string; ms: number };

interface Notifier {
  name: string;
  action: Action;
}

export function parseAction(text: string): Action {
  if (text.toLowerCase() === 'restart') return { kind: 'restart', label: 'restart' };
  const [scheme, rest] = splitScheme(text);
  switch (scheme) {
    case 'exec':
      return parseExec(rest);
    case 'http':
    case 'https':
      return parseHttp(text);
    case 'signal': {
      const signal = parseSignal(rest.trim());
      return { kind: 'signal', label: `signal:${signalName(signal)}`, signal };
    }
    case 'sleep': {
      const ms = parseDuration(rest.trim());
      if (ms === 'never') throw new BadValue('a sleep that ends, such as sleep:5s');
      return { kind: 'sleep', label: `sleep:${formatDuration(ms)}`, ms };
    }
    default:
      throw new BadValue('exec:COMMAND, signal:NAME, sleep:DURATION, restart or an http(s):// URL');
  }
}

export function parseNotifier(text: string): Notifier {
  const equals = text.indexOf('=');
  const name = text.slice(0, Math.max(equals, 0)).trim();
  if (!isName(name)) throw new BadValue('NAME=ACTION, such as reload=signal:HUP');
  return { name, action: parseAction(text.slice(equals + 1).trim()) };
}

export function parseStopAction(text: string): Action {
  const action = parseAction(text);
  if (action.kind === 'restart')
    throw new BadValue('an action other than restart: to start a child again when it ends, use --restart');
  return action;
}

export interface ChangeRule {
  path: string;
  action: Action;
}

export function parseChangeRule(text: string): ChangeRule {
  // A path may hold an equals sign, and so may a command.
  const [, path = '', action = ''] = /^(.*?)=\s*(restart$|[a-z]+:.*)/is.exec(text) ?? /^(.*?)=(.*)/s.exec(text) ?? [];
  if (path.trim() === '') throw new BadValue('PATH=ACTION, such as /etc/app=signal:HUP');
  return { path: parsePath(path.trim()), action: parseAction(action.trim()) };
}
