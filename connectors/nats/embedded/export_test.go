package embedded

// StartOn is Start with the file system through which directories are made and synced.
var StartOn = start
