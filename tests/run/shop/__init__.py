"""One small service, written for each framework. It uses poolwatch only as the variable SHOP_USES says."""
