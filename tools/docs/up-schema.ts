import { type Option, OPTIONS } from '../../lib/config/options.js';
import { STDIN_MODES } from '../../lib/process/members.js';
import { EXTENSION_KEY, OUTPUT_STYLES, PROCESS_OPTIONS, STOP_RULES } from '../../lib/up/file/keys.js';
import { OWN_NAME } from '../../lib/up/plan.js';

type Schema = Record<string, unknown>;

/** A number or a boolean is read as the text that it was written with. */
const TEXT = { anyOf: [{ type: 'string' }, { type: 'number' }, { type: 'boolean' }] };
/** With `expand: true`, a variable may stand for one of a few fixed words. */
const VARIABLE = { type: 'string', pattern: String.raw`\$[{A-Za-z_]` };
const text = { $ref: '#/definitions/text' };
const texts = { anyOf: [text, { type: 'array', items: text }] };
const closed = { type: 'object', patternProperties: { [EXTENSION_KEY.source]: true }, additionalProperties: false };

export function upSchema(): Schema {
  const process = {
    ...closed,
    required: ['command'],
    properties: {
      command: {
        description: 'A list of words, or one string that is split as a shell quotes. No shell runs.',
        anyOf: [text, { type: 'array', items: text, minItems: 1 }],
      },
      ...environment('this process'),
      user: { description: 'NAME|UID[:GROUP]: whom the process, its hooks and its probes run as.', allOf: [text] },
      stdin: choice('An empty stdin, one that stays open, or that of up. Default: none.', STDIN_MODES),
      output: choice('How its lines are shown. Default: that of the file.', OUTPUT_STYLES),
      ...display('Default: that of the file.', 'Default: that of the file.'),
      enabled: {
        description: 'With false, the process is left out, and nothing waits for it. It may hold a variable.',
        allOf: [text],
      },
      cwd: { description: 'The working directory, relative to this file.', allOf: [text] },
      ...Object.fromEntries(PROCESS_OPTIONS.map((name) => [name, optionSchema(OPTIONS[name])])),
    },
  };
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'The processes of epitaph up',
    ...closed,
    required: ['processes'],
    dependencies: { sidecars: ['keystones'] },
    properties: {
      $schema: { type: 'string' },
      setup: { description: 'NAMES: Steps that run to their end, in this order, before all else.', ...texts },
      keystones: optionSchema(OPTIONS.keystones),
      sidecars: optionSchema(OPTIONS.sidecars),
      'stop-when': choice('Stop when all keystones have ended, or when the first has. Default: all.', STOP_RULES),
      ...environment('every process'),
      expand: {
        description: 'Replace ${NAME} and ${NAME:-default} in values. Default: false.',
        enum: [true, false, 'true', 'false'],
      },
      output: choice(
        'Show lines after the name of their process, as they are, or as JSON. Default: prefix.',
        OUTPUT_STYLES,
      ),
      ...display('Default: if the stdout of up is one.', 'Default: false.'),
      processes: {
        description: 'What to run, by name.',
        type: 'object',
        minProperties: 1,
        propertyNames: { pattern: '^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$', not: { const: OWN_NAME } },
        additionalProperties: process,
      },
    },
    definitions: { text: TEXT, variable: VARIABLE },
  };
}

function environment(whom: string): Schema {
  return {
    env: {
      description: `Variables for ${whom}, on top of those of up and of env-file.`,
      type: 'object',
      additionalProperties: { anyOf: [text, { type: 'null' }] },
    },
    'env-file': { description: `Files of NAME=VALUE lines for ${whom}, relative to this file.`, ...texts },
  };
}

function display(ttyDefault: string, timestampsDefault: string): Schema {
  const words = [true, false, 'true', 'false'];
  return {
    tty: choice(`Whether a process prints to a terminal. ${ttyDefault}`, words),
    timestamps: choice(`Put the time before each prefixed line. ${timestampsDefault}`, words),
  };
}

function choice(description: string, words: readonly (string | boolean)[]): Schema {
  return { description, anyOf: [{ enum: words }, { $ref: '#/definitions/variable' }] };
}

function optionSchema({ shape, placeholder, help, default: fallback, defaultNote = fallback }: Option): Schema {
  const description = `${placeholder}: ${help}${defaultNote === undefined ? '' : ` Default: ${defaultNote}.`}`;
  if (shape !== 'single') return { description, ...texts };
  const isChoice = /^[a-z-]+(\|[a-z-]+)+$/.test(placeholder);
  return isChoice ? choice(description, placeholder.split('|')) : { description, allOf: [text] };
}
