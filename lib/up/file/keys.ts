import { OPTION_NAMES, type OptionName } from '../../config/options.js';

export const FILE_KEYS = ['processes', 'keystones', 'sidecars', '$schema'];
export const PROCESS_KEYS = ['command', 'env', 'cwd'];
/** Keys for the user's own anchors. */
export const EXTENSION_KEY = /^x-/;

/** The wrap options that one process cannot set, each with what to do instead. */
export const SHARED_OPTIONS: Partial<Record<OptionName, string>> = {
  name: 'its key under processes is its name',
  graveyard: 'up makes a fresh one',
  'run-id': 'every up is a run of its own',
  'platform-restart': 'up starts each wrapper once: to start a process again, use restart',
  linger: 'up waits for every process itself',
  replicas: 'list each copy as a process of its own',
  keystones: 'move it to the top of the file',
  sidecars: 'move it to the top of the file',
};

export const PROCESS_OPTIONS = OPTION_NAMES.filter((option) => !SHARED_OPTIONS[option]);
