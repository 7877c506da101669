// Programs that run several processes in one container, each set up as it would be there.
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { stringify } from 'yaml';
import { epitaph } from './subjects.js';

export const UP = 'up';
export const SUPERVISORD = 'supervisord';

/** Writes what it needs into the directory, and gives the command that runs the scripts. */
export type Manager = (directory: string, scripts: readonly string[]) => string[];

const nameOf = (script: string): string => basename(dirname(script));

/** Every manager runs the same files, which lie where s6 looks for them. */
export function writeScripts(directory: string, count: number, text: string): string[] {
  return Array.from({ length: count }, (_, index) => {
    const script = join(directory, 'services', `p${index}`, 'run');
    mkdirSync(dirname(script), { recursive: true });
    writeFileSync(script, `#!/bin/sh\n${text}\n`, { mode: 0o755 });
    return script;
  });
}

export function upCommand(directory: string, file: object): string[] {
  writeFileSync(join(directory, 'up.yaml'), stringify(file));
  return [epitaph, 'up', join(directory, 'up.yaml')];
}

const up =
  (output: string): Manager =>
  (directory, scripts) =>
    upCommand(directory, {
      output,
      processes: Object.fromEntries(scripts.map((it) => [nameOf(it), { command: [it], restart: 'always' }])),
    });

const supervisord: Manager = (directory, scripts) => {
  const own = ['[supervisord]', 'nodaemon=true', 'silent=true', 'logfile=/dev/null', 'logfile_maxbytes=0'];
  const programs = scripts.flatMap((script) => [
    ...[`[program:${nameOf(script)}]`, `command=${script}`, 'autorestart=true'],
    ...['stdout', 'stderr'].flatMap((it) => [`${it}_logfile=/dev/${it}`, `${it}_logfile_maxbytes=0`]),
  ]);
  // Outside a group it stops them one by one, which may take a second each.
  const group = ['[group:all]', `programs=${scripts.map(nameOf).join()}`];
  const file = join(directory, 'supervisord.conf');
  writeFileSync(file, [...own, `pidfile=${directory}/pid`, ...programs, ...group, ''].join('\n'));
  return ['/usr/bin/supervisord', '--configuration', file];
};

const s6: Manager = (directory) => ['/usr/bin/s6-svscan', join(directory, 'services')];

const PEERS: [subject: string, manager: Manager, file: string][] = [
  [SUPERVISORD, supervisord, '/usr/bin/supervisord'],
  ['s6', s6, '/usr/bin/s6-svscan'],
];

export const missingPeers = PEERS.filter(([, , file]) => !existsSync(file)).map(([subject]) => subject);
export const managers: [subject: string, manager: Manager][] = [
  [UP, up('prefix')],
  [`${UP}, raw output`, up('raw')],
  ...PEERS.filter(([subject]) => !missingPeers.includes(subject)).map(([subject, it]): [string, Manager] => [
    subject,
    it,
  ]),
];
