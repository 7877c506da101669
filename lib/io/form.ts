/** Set by the bundler. */
declare const UNDER_INIT: boolean | undefined;

/** True in the executable, which has the init and the Node that we pin. The npm package runs on the user's own Node. */
export const IS_EXECUTABLE = typeof UNDER_INIT !== 'undefined' && UNDER_INIT;
