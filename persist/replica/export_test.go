package replica

func init() { settleTime = 0 }
