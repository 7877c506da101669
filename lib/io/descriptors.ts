import { closeSync, openSync } from 'node:fs';
import { errorCode } from '../log/errors.js';

/** Whether `count` more files can be opened. It has to try, because Node has no call that gives the limit. */
export function hasSpareDescriptors(count: number): boolean {
  const opened: number[] = [];
  try {
    while (opened.length < count) opened.push(openSync('/dev/null', 'r'));
    return true;
  } catch (error) {
    return errorCode(error) !== 'EMFILE';
  } finally {
    for (const fd of opened) closeSync(fd);
  }
}
