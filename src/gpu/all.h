/* The table of vendors. Each row names a folder beside this file. On a node with several, indices
 * run through them in this order. Whoever includes this file defines VENDOR() first. */
VENDOR(nvidia)
VENDOR(amd)
