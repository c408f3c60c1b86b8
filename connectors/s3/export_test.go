package s3

// The limits that tests lower.
var CopyLimit, KeepLimit = &copyLimit, &keepLimit

var ParseNotification = parseNotification
