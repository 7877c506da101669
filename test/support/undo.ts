// Notifiers that note what they did in the file `log`, in the wrapper's directory.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../../lib/log/errors.js';

export const noting = (name, script = 'true') => `--notifier=${name}=exec:sh -c 'echo ${name}$POD >>log; ${script}'`;
export const FREEZE_AND_THAW = [noting('freeze'), noting('thaw')];
export const UNDO = ['notify', 'freeze', '--undo', 'thaw'];
/** It runs until the test tells it which code to exit with. */
export const STEERED = ['--', 'sh', '-c', 'echo begun >&2; read code; echo command >>log; exit $code'];
/** Shell code that waits until the file exists. */
export const gate = (file) => `until [ -e ${file} ]; do sleep 0.01; done`;

export const logOf = ({ dir }) => attempt(() => readFileSync(join(dir, 'log'), 'utf8').trim().split('\n')) ?? [];
